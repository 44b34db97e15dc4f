package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// recheckInterval is how often what the node cache does not show is read again during a wait.
	recheckInterval = 2 * time.Second
	// refusalTimeout is how long a roll that has only refused nodes left waits for one of them to pass.
	refusalTimeout = 2 * time.Minute
)

// dispatcher gives each node its turn.
type dispatcher struct {
	*roller
	ended chan *turn
	// atGate is the node that --gate is running for, or nil.
	atGate    *turn
	gateEnded chan error
	// refusals holds the last try of each queued node that was refused in its turn, and refusedSince is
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

// dispatch returns once no node is in progress and none will start, with the cause if nodes are left.
func (r *roller) dispatch() error {
	if !r.StopAt.IsZero() {
		stop := func() { r.stop(stoppedError{"by --stop-after=" + r.StopAfter}) }
		if time.Until(r.StopAt) <= 0 {
			stop()
		}
		defer time.AfterFunc(time.Until(r.StopAt), stop).Stop()
	}
	d := dispatcher{
		roller: r, refusals: map[string]*turn{},
		ended: make(chan *turn, len(r.pool.queue)), gateEnded: make(chan error),
	}
	d.loop()
	r.announceCounts()
	switch cause := context.Cause(r.startCtx); {
	case len(r.pool.queue) == 0:
		return nil
	case d.wait != nil:
		return whileWaiting(cause, d.wait)
	default:
		return cause
	}
}

func (d *dispatcher) loop() {
	stopped, recheck := d.startCtx.Done(), time.Tick(recheckInterval)
	_, nodesChanged, _ := d.nodeCache.Get("")
	d.startNodes(nil)
	for d.busy() || d.mayStart() {
		var passedGate *turn
		select {
		case t := <-d.ended:
			d.finish(t)
		case err := <-d.gateEnded:
			passedGate = d.leaveGate(err)
		case <-stopped:
			stopped = nil
			if stop, ok := errors.AsType[stoppedError](context.Cause(d.startCtx)); ok && len(d.pool.queue) > 0 {
				d.Listen(report.Event{Kind: report.RollStopping, Text: stop.why})
			}
		case <-recheck:
			if !d.busy() {
				d.pool.refused.Clear()
			}
		case <-nodesChanged:
			_, nodesChanged, _ = d.nodeCache.Get("")
			d.run.observe(d.nodeCache)
			// Any other wait costs requests to look at, and so only the timer causes a look.
			if d.wait != nil && d.wait.Reason != report.WaitMaxUnavailable || d.pool.controlPlaneQueued() {
				continue
			}
		}
		for range len(d.ended) {
			d.finish(<-d.ended)
		}
		d.startNodes(passedGate)
	}
}

func (d *dispatcher) busy() bool { return len(d.pool.inProgress) > 0 || d.atGate != nil }

func (r *roller) mayStart() bool { return len(r.pool.queue) > 0 && r.startCtx.Err() == nil }

// startNodes starts all nodes that may start now. They are all cordoned first, so that no pod
// moves between them. A node that has just passed the gate starts now, or faces the gate again.
func (d *dispatcher) startNodes(passedGate *turn) {
	var admitted []*turn
	for d.mayStart() && d.atGate == nil && !d.paused && len(d.pool.inProgress) < d.pool.limit && len(d.ended) == 0 {
		next, ok := d.chooseNext()
		if !ok {
			break
		}
		t, passed := passedGate, passedGate != nil && passedGate.name == next.name
		if passed {
			passedGate = nil
		} else {
			t = d.newTurn(next.name)
		}
		t.refresh(next, d.pool)
		if !passed && d.Gate.given() && t.from == marks.PhaseDrain {
			d.atGate = t
			t.enter(marks.PhaseGate)
			go func() { d.gateEnded <- t.runGate(d.startCtx) }()
		} else if d.admit(t) {
			admitted = append(admitted, t)
		}
	}
	if passedGate != nil {
		passedGate.cancel()
	}
	if admitted != nil || passedGate != nil {
		d.announceCounts()
	}
	for _, t := range admitted {
		go func() {
			t.proceed()
			d.ended <- t
		}()
	}
}

// chooseNext returns the node that may start now. If none may, it notes what the roll waits for, or stops it.
func (d *dispatcher) chooseNext() (member, bool) {
	if err := d.updatePool(); err != nil {
		d.stop(err)
		return member{}, false
	}
	var wait *report.Wait
	switch next, ok := d.pool.next(); {
	case ok:
		err := d.confirmTurn(next)
		if err == nil {
			// The wait for refused nodes stands while they are tried again.
			if d.refusals[next.name] == nil {
				d.wait = nil
			}
			return next, d.mayStart()
		}
		if taken, ok := errors.AsType[takenError](err); ok {
			wait = taken.wait
		} else {
			d.stop(err)
		}
	case d.busy() || len(d.pool.queue) == 0:
	case len(d.pool.refused) > 0:
		wait = d.awaitRefused()
	case d.pool.blockedByFailures():
		d.stop(fmt.Errorf("failed nodes use up --max-unavailable=%d", d.pool.limit))
	default:
		wait = d.pool.wait()
	}
	if !wait.Same(d.wait) {
		d.wait = wait
		if wait != nil {
			wait.Since = time.Now()
			d.announceWait(wait)
		}
	}
	return member{}, false
}

// updatePool also records the nodes that were deleted, or left the selection, before their turn.
func (d *dispatcher) updatePool() error {
	view, err := d.nodeCache.Sync(d.startCtx)
	if err != nil {
		return err
	}
	for _, name := range d.pool.update(view.Nodes) {
		delete(d.refusals, name)
		result := skipped(name, "it left the selection before its turn")
		result.RollDetails = d.report.Node(name).RollDetails
		if view.Nodes[name] == nil {
			result.Outcome, result.Message = report.Gone, ""
			d.Listen.Announce(report.NodeGone, name)
		}
		d.record(result)
	}
	return d.readControlPlanes()
}

// confirmTurn proves that the Lease is ours, and that no other roll has the node. The renewal also
// brings any request to stop.
func (d *dispatcher) confirmTurn(next member) error {
	if err := d.lease.renew(d.startCtx); err != nil || next.deleted {
		return err
	}
	return d.checkOtherRolls(d.startCtx, d.pool.nodes[next.name])
}

// leaveGate returns the node if it has passed.
func (d *dispatcher) leaveGate(err error) *turn {
	t := d.atGate
	d.atGate = nil
	switch {
	case err == nil:
		return t
	case isGone(err):
	case d.startCtx.Err() != nil:
		d.wait = t.wait
	default:
		d.pool.take(t.member)
		t.end(t.endedWhileWaiting(err))
		d.finish(t)
	}
	t.cancel()
	return nil
}

// admit plans and cordons a node that is yet to be drained, and reports whether its other phases are to follow.
func (d *dispatcher) admit(t *turn) bool {
	var err error
	if t.from == marks.PhaseDrain {
		t.enter(marks.PhasePlan)
		t.planned, err = d.planTurn(t)
		if err == nil {
			err = t.cordon()
		}
	}
	if drain.IsRefused(err) {
		d.postpone(t, err)
		return false
	}
	d.wait, d.refusedSince = nil, time.Time{}
	d.addFindings(t.findings)
	t.findings = nil
	d.pool.take(t.member)
	if err != nil {
		t.end(err)
		d.finish(t)
		return false
	}
	d.touched, t.admitted = true, true
	return true
}

// postpone sends a refused node to the back of the queue, untouched.
func (d *dispatcher) postpone(t *turn, refusal error) {
	t.end(refusal)
	d.operation.Forget(t.name)
	d.pool.queue = append(without(d.pool.queue, t.name), t.member)
	d.pool.refused.Insert(t.name)
	d.refusals[t.name] = t
	d.paused = d.busy()
	// The tries that follow during the wait for refused nodes say nothing new.
	if !d.paused && d.refusedSince.IsZero() {
		d.Warn(t.name, "node %s is refused for now: %v", t.name, refusal)
	}
	if d.unjudged && d.pool.untouched(t.member) {
		d.pool.refused.Insert(namesOf(d.pool.queue)...)
	}
}

// awaitRefused is for a roll in which only refused nodes could start. After a time it ends them, and the roll.
func (d *dispatcher) awaitRefused() *report.Wait {
	d.refusedSince = cmp.Or(d.refusedSince, time.Now())
	names := slices.Sorted(maps.Keys(d.refusals))
	if time.Since(d.refusedSince) < refusalTimeout {
		wait := report.WaitFindings.For(lists.Map(names, cluster.NodeRef)...)
		wait.Duration = refusalTimeout
		return wait
	}
	d.stop(fmt.Errorf("%s stayed refused for %s", strings.Join(names, ", "), refusalTimeout))
	d.counts.Stopping = true
	for _, name := range names {
		t := d.refusals[name]
		d.addFindings(t.findings)
		d.pool.dequeue(name)
		d.record(t.report)
	}
	return nil
}

// finish takes in the result of a turn that has ended.
func (d *dispatcher) finish(t *turn) {
	name := t.member.name
	d.paused = false
	d.pool.refused.Clear()
	delete(d.refusals, name)
	d.pool.inProgress = without(d.pool.inProgress, name)
	d.operation.Forget(name)
	switch {
	case !t.report.Unsuccessful():
	case d.counts.Failed >= d.MaxFailures:
		d.stop(fmt.Errorf("node %s did not finish", name))
	case t.member.controlPlane:
		d.stop(fmt.Errorf("the control-plane node %s did not finish", name))
	case t.admitted:
		d.pool.failed.Insert(t.name)
	}
	d.counts.Stopping = d.startCtx.Err() != nil
	d.record(t.report, t.findings...)
}
