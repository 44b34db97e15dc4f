package roll

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// recheckInterval is how often what the node cache does not show is read again during a wait.
const recheckInterval = 2 * time.Second

// scheduler gives each node its turn.
type scheduler struct {
	roller *roller
	// ctx is the command's. startCtx ends before it, with the cause, if no other node may start.
	ctx, startCtx context.Context
	stop          context.CancelCauseFunc

	ended chan *nodeRun
	// atGate is the node that --gate is running for, or nil.
	atGate    *nodeRun
	gateEnded chan error
	// postponed is set if the next node is tried again when another has ended or, with none in
	// progress, after recheckInterval. refusedSince is when the latter began.
	postponed    bool
	refusedSince time.Time
	// wait is what holds up the next node, or nil, and nodesChanged tells when to look again.
	wait         *report.Wait
	nodesChanged <-chan struct{}
}

// stoppedError is a request to start no more nodes.
type stoppedError struct{ why string }

func (e stoppedError) Error() string { return "stopped " + e.why }

func (r *roller) newScheduler(ctx context.Context) *scheduler {
	s := &scheduler{roller: r, ctx: ctx, ended: make(chan *nodeRun, len(r.pool.queue)), gateEnded: make(chan error, 1)}
	s.startCtx, s.stop = context.WithCancelCause(r.leaseCtx)
	return s
}

func (s *scheduler) stopOnRequest(by string) { s.stop(stoppedError{"at the request of " + by}) }

// run returns once no node is in progress and none will start, with the cause if nodes are left.
func (s *scheduler) run() error {
	r := s.roller
	if after := r.request.StopAfter; after > 0 {
		timer := time.AfterFunc(time.Until(r.started.Add(after)), func() { s.stop(stoppedError{fmt.Sprintf("by --stop-after=%s", after)}) })
		defer timer.Stop()
	}
	stopped := s.startCtx.Done()
	s.startNodes(nil)
	for len(r.pool.inProgress) > 0 || s.atGate != nil || s.mayStart() {
		var passed *nodeRun
		var recheck <-chan time.Time
		if s.wait != nil || s.postponed && len(r.pool.inProgress) == 0 {
			recheck = time.After(recheckInterval)
		}
		select {
		case n := <-s.ended:
			s.finish(n)
		case err := <-s.gateEnded:
			passed = s.leaveGate(err)
		case <-stopped:
			stopped = nil
			s.announceStop()
		case <-s.nodesChanged:
		case <-recheck:
			s.postponed = s.postponed && len(r.pool.inProgress) > 0
		}
		for range len(s.ended) {
			s.finish(<-s.ended)
		}
		s.startNodes(passed)
	}
	r.announceCounts()
	if len(r.pool.queue) == 0 {
		return nil
	} else if s.wait != nil {
		return r.whileWaiting(context.Cause(s.startCtx), s.wait)
	}
	return context.Cause(s.startCtx)
}

func (s *scheduler) mayStart() bool { return len(s.roller.pool.queue) > 0 && s.startCtx.Err() == nil }

func (s *scheduler) announceStop() {
	if stop, ok := errors.AsType[stoppedError](context.Cause(s.startCtx)); ok && len(s.roller.pool.queue) > 0 {
		s.roller.drainer.Listen(report.Event{Kind: report.RollStopping, Text: stop.why})
	}
}

// startNodes starts all nodes that may start now. They are all cordoned first, so that no pod
// moves between them. A node that has just passed the gate starts now, or faces the gate again.
func (s *scheduler) startNodes(passed *nodeRun) {
	r := s.roller
	var admitted []*nodeRun
	s.nodesChanged = nil
	for s.mayStart() && s.atGate == nil && !s.postponed && len(r.pool.inProgress) < r.pool.limit && len(s.ended) == 0 {
		next, ok, err := s.chooseNext()
		if err != nil {
			s.stop(err)
		}
		if !ok || s.startCtx.Err() != nil {
			break
		}
		n := passed
		if n != nil && n.member.name == next.name {
			passed = nil
			n.refresh(next)
		} else if n = r.newNodeRun(s.ctx, next); len(r.request.Gate) > 0 && !r.pool.commandHasSucceeded(next) {
			s.atGate = n
			break
		}
		if s.admit(n) {
			admitted = append(admitted, n)
		}
	}
	if passed != nil {
		passed.cancel()
	}
	if len(admitted) > 0 || passed != nil {
		r.announceCounts()
	}
	for _, n := range admitted {
		go func() {
			n.runPhases()
			s.ended <- n
		}()
	}
	if n := s.atGate; n != nil && len(n.report.Phases) == 0 {
		n.enter(report.PhaseGate)
		go func() { s.gateEnded <- n.gate(s.startCtx) }()
	}
}

// chooseNext returns the node that may start now, or else notes what it waits for.
func (s *scheduler) chooseNext() (member, bool, error) {
	r := s.roller
	view, err := r.nodes.Sync(s.startCtx)
	if err != nil {
		return member{}, false, err
	}
	for _, name := range r.pool.update(view.Nodes, r.replacements) {
		r.recordGone(name)
	}
	if err := r.readControlPlanes(s.startCtx); err != nil {
		return member{}, false, err
	}
	next, ok := r.pool.next()
	var wait *report.Wait
	switch {
	case ok:
		if wait, err = s.confirmTurn(next); wait != nil || err != nil {
			ok = false
		}
	case len(r.pool.inProgress) > 0 || len(r.pool.queue) == 0:
	case r.pool.blockedByFailures():
		err = fmt.Errorf("failed nodes use up --max-unavailable=%d", r.pool.limit)
	default:
		wait = r.pool.wait()
	}
	// While control-plane nodes are left, each look costs requests, and so only the timer causes one.
	if !ok && len(r.pool.queue) > 0 && !r.pool.queue[0].controlPlane && (wait == nil || wait.Reason == report.WaitMaxUnavailable) {
		s.nodesChanged = view.Changed
	}
	if !wait.Same(s.wait) {
		if s.wait = wait; wait != nil {
			wait.Since = time.Now()
			r.announceWait(wait)
		}
	}
	return next, ok, err
}

// confirmTurn proves that the Lease is ours, that nobody has asked us to stop, and that no other
// roll has the node.
func (s *scheduler) confirmTurn(next member) (*report.Wait, error) {
	r := s.roller
	if err := r.lease.renew(s.startCtx); err != nil {
		return nil, err
	}
	if by, asked := r.lease.stopRequest(); asked {
		s.stopOnRequest(by)
	}
	if next.deleted {
		return nil, nil
	}
	err := r.checkOtherRolls(s.startCtx, r.pool.nodes[next.name])
	if taken, ok := errors.AsType[takenError](err); ok {
		return taken.wait(), nil
	}
	return nil, err
}

// leaveGate returns the node if it has passed.
func (s *scheduler) leaveGate(err error) *nodeRun {
	n := s.atGate
	s.atGate = nil
	switch {
	case err == nil:
		return n
	case s.startCtx.Err() != nil:
		n.cancel()
		s.wait = n.wait
	default:
		s.roller.pool.take(n.member)
		n.end(n.endedWhileWaiting(err, n.wait))
		s.finish(n)
	}
	return nil
}

func (s *scheduler) finish(n *nodeRun) {
	r := s.roller
	s.postponed = false
	delete(r.pool.inProgress, n.member.name)
	r.operation.Forget(n.member.name)
	if !n.report.Outcome.Unsuccessful() {
		r.counts.Done++
	} else if r.counts.Failed++; r.counts.Failed > r.request.MaxFailures {
		s.stop(fmt.Errorf("node %s did not finish", n.member.name))
	} else if n.member.controlPlane {
		s.stop(fmt.Errorf("the control-plane node %s did not finish", n.member.name))
	} else if n.admitted {
		r.pool.failed[n.name] = n.member
	}
	r.counts.Stopping = s.startCtx.Err() != nil
	r.record(n.report, n.findings)
}
