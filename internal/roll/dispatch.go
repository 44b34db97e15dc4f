package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// recheckInterval is how often what the node cache does not show is read again during a wait.
	recheckInterval = 2 * time.Second
	// refusalTimeout is how long a roll that has only refused nodes left waits for one of them to pass.
	refusalTimeout = 2 * time.Minute
)

// scheduler gives each node its turn.
type scheduler struct {
	roller *roller
	// ctx is the command's. startCtx ends before it, with the cause, if no other node may start.
	ctx, startCtx context.Context
	stop          context.CancelCauseFunc

	ended chan *turn
	// atGate is the node that --gate is running for, or nil.
	atGate    *turn
	gateEnded chan error
	// refusals holds the last try of each node that was refused in its turn, and refusedSince is
	// when the roll came to a halt for them.
	refusals     map[string]*turn
	refusedSince time.Time
	// paused is set after a refusal that may be due to the nodes in progress, until one of them ends.
	paused bool
	// wait is what holds up the next node, or nil.
	wait *report.Wait
}

// stoppedError is a request to start no more nodes.
type stoppedError struct{ why string }

func (e stoppedError) Error() string { return "stopped " + e.why }

func (r *roller) newScheduler(ctx context.Context) *scheduler {
	s := &scheduler{
		roller: r, ctx: ctx, refusals: map[string]*turn{},
		ended: make(chan *turn, len(r.pool.queue)), gateEnded: make(chan error, 1),
	}
	s.startCtx, s.stop = context.WithCancelCause(r.leaseCtx)
	return s
}

func (s *scheduler) stopOnRequest(by string) { s.stop(stoppedError{"at the request of " + by}) }

// run returns once no node is in progress and none will start, with the cause if nodes are left.
func (s *scheduler) run() error {
	r := s.roller
	if at := r.request.StopAt; !at.IsZero() {
		stop := func() { s.stop(stoppedError{"by --stop-after=" + r.request.StopAfter}) }
		if time.Until(at) <= 0 {
			stop()
		}
		defer time.AfterFunc(time.Until(at), stop).Stop()
	}
	stopped, recheck := s.startCtx.Done(), time.Tick(recheckInterval)
	_, nodesChanged, _ := r.nodes.Get("")
	s.startNodes(nil)
	for len(r.pool.inProgress) > 0 || s.atGate != nil || s.mayStart() {
		var passed *turn
		select {
		case t := <-s.ended:
			s.finish(t)
		case err := <-s.gateEnded:
			passed = s.leaveGate(err)
		case <-stopped:
			stopped = nil
			s.announceStop()
		case <-recheck:
			if len(r.pool.inProgress) == 0 && s.atGate == nil {
				r.pool.refused.Clear()
			}
		case <-nodesChanged:
			_, nodesChanged, _ = r.nodes.Get("")
			r.run.observe(r.nodes)
			// Any other wait costs requests to look at, and so only the timer causes a look.
			if s.wait != nil && s.wait.Reason != report.WaitMaxUnavailable ||
				slices.ContainsFunc(r.pool.queue, member.isControlPlane) {
				continue
			}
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
func (s *scheduler) startNodes(passed *turn) {
	r := s.roller
	admitted := map[*turn]marks.Phase{}
	for s.mayStart() && s.atGate == nil && !s.paused && len(r.pool.inProgress) < r.pool.limit && len(s.ended) == 0 {
		next, ok, err := s.chooseNext()
		if err != nil {
			s.stop(err)
		}
		if !ok || s.startCtx.Err() != nil {
			break
		}
		t, from := passed, r.pool.resumeAt(next)
		if t != nil && t.member.name == next.name {
			passed = nil
			t.refresh(next)
		} else {
			t = r.newTurn(s.ctx, next)
			if r.request.Gate.given() && from == marks.PhaseDrain {
				s.atGate = t
				break
			}
		}
		if s.admit(t, from) {
			admitted[t] = from
		}
	}
	if passed != nil {
		passed.cancel()
	}
	if len(admitted) > 0 || passed != nil {
		r.announceCounts()
	}
	for t, from := range admitted {
		go func() {
			t.run(from)
			s.ended <- t
		}()
	}
	if t := s.atGate; t != nil && len(t.report.Phases) == 0 {
		t.enter(marks.PhaseGate)
		go func() { s.gateEnded <- t.gate(s.startCtx) }()
	}
}

// admit plans and cordons a node that is yet to be drained, and reports whether its other phases are to follow.
func (s *scheduler) admit(t *turn, from marks.Phase) bool {
	r := s.roller
	var err error
	if from == marks.PhaseDrain {
		err = t.planAndCordon()
	}
	if drain.IsRefused(err) {
		s.postpone(t, err)
		return false
	}
	delete(s.refusals, t.name)
	s.wait, s.refusedSince = nil, time.Time{}
	r.addFindings(t.findings)
	t.findings = nil
	r.pool.take(t.member)
	if err != nil {
		t.end(err)
		s.finish(t)
		return false
	}
	r.touched, t.admitted = true, true
	return true
}

// postpone sends a refused node to the back of the queue, untouched.
func (s *scheduler) postpone(t *turn, refusal error) {
	r := s.roller
	t.end(refusal)
	r.operation.Forget(t.name)
	r.pool.refuse(t.member)
	s.refusals[t.name], s.paused = t, len(r.pool.inProgress) > 0
	// The tries that follow during the wait for refused nodes say nothing new.
	if !s.paused && s.refusedSince.IsZero() {
		r.drainer.Warn(t.name, "node %s is refused for now: %v", t.name, refusal)
	}
	if r.unjudged && !r.pool.halfDone(t.member) {
		for _, queued := range r.pool.queue {
			r.pool.refused.Insert(queued.name)
		}
	}
}

// awaitRefused is for a roll in which only refused nodes could start. After a time it ends them.
func (s *scheduler) awaitRefused() (*report.Wait, error) {
	r := s.roller
	if s.refusedSince.IsZero() {
		s.refusedSince = time.Now()
	}
	wait := &report.Wait{Reason: report.WaitFindings, Duration: refusalTimeout}
	var names []string
	for _, queued := range r.pool.queue {
		if s.refusals[queued.name] != nil {
			names = append(names, queued.name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		wait.Objects = append(wait.Objects, cluster.KindNode.Named("", name))
	}
	if time.Since(s.refusedSince) < refusalTimeout {
		return wait, nil
	}
	for _, name := range names {
		t := s.refusals[name]
		r.addFindings(t.findings)
		r.pool.dequeue(name)
		r.counts.Stopping = true
		r.count(t.report)
		r.record(t.report, nil)
	}
	return nil, fmt.Errorf("%s stayed refused for %s", strings.Join(names, ", "), refusalTimeout)
}

// chooseNext returns the node that may start now, or else notes what it waits for.
func (s *scheduler) chooseNext() (member, bool, error) {
	r := s.roller
	view, err := r.nodes.Sync(s.startCtx)
	if err != nil {
		return member{}, false, err
	}
	for _, name := range r.pool.update(view.Nodes) {
		r.pool.refused.Delete(name)
		r.recordDropped(name)
	}
	if err := r.readControlPlanes(s.startCtx); err != nil {
		return member{}, false, err
	}
	next, ok := r.pool.next()
	var wait *report.Wait
	switch {
	case ok:
		wait, err = s.confirmTurn(next)
		// The wait for refused nodes stands while they are tried again.
		if wait == nil && err == nil {
			if s.refusals[next.name] == nil {
				s.wait = nil
			}
			return next, true, nil
		}
	case len(r.pool.inProgress) > 0 || len(r.pool.queue) == 0:
	case len(r.pool.refused) > 0:
		wait, err = s.awaitRefused()
	case r.pool.blockedByFailures():
		err = fmt.Errorf("failed nodes use up --max-unavailable=%d", r.pool.limit)
	default:
		wait = r.pool.wait()
	}
	if !wait.Same(s.wait) {
		s.wait = wait
		if wait != nil {
			wait.Since = time.Now()
			r.announceWait(wait)
		}
	}
	return member{}, false, err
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
func (s *scheduler) leaveGate(err error) *turn {
	t := s.atGate
	s.atGate = nil
	switch {
	case err == nil:
		return t
	case isGone(err):
		t.cancel()
	case s.startCtx.Err() != nil:
		t.cancel()
		s.wait = t.wait
	default:
		s.roller.pool.take(t.member)
		t.end(t.endedWhileWaiting(err))
		s.finish(t)
	}
	return nil
}

func (s *scheduler) finish(t *turn) {
	r := s.roller
	s.paused = false
	r.pool.refused.Clear()
	delete(r.pool.inProgress, t.member.name)
	r.operation.Forget(t.member.name)
	r.count(t.report)
	switch {
	case !t.report.Outcome.Unsuccessful():
	case r.counts.Failed > r.request.MaxFailures:
		s.stop(fmt.Errorf("node %s did not finish", t.member.name))
	case t.member.controlPlane:
		s.stop(fmt.Errorf("the control-plane node %s did not finish", t.member.name))
	case t.admitted:
		r.pool.failed[t.name] = t.member
	}
	r.counts.Stopping = s.startCtx.Err() != nil
	r.record(t.report, t.findings)
}
