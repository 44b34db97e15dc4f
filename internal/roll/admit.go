package roll

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// transientRefusalTimeout keeps a pod that someone else is restarting from ending a roll that is under way.
const transientRefusalTimeout = time.Minute

// admit plans and cordons a node, and reports whether its other phases are to follow.
func (s *scheduler) admit(n *nodeRun) bool {
	r := s.roller
	var err error
	if !r.pool.commandHasSucceeded(n.member) {
		err = n.planAndCordon()
	}
	if drain.IsRefused(err) && s.postpone(n) {
		n.cancel()
		r.operation.Forget(n.member.name)
		return false
	}
	s.refusedSince = time.Time{}
	r.addFindings(n.findings)
	n.findings = nil
	r.pool.take(n.member)
	if err != nil {
		n.end(err)
		s.finish(n)
		return false
	}
	r.touched, n.admitted = true, true
	return true
}

// postpone reports whether a refused node is to be judged again later. What refuses it may be no
// more than the other nodes that are out, and the pods that they are moving.
func (s *scheduler) postpone(n *nodeRun) bool {
	r := s.roller
	yielded := r.pool.yield(n.member)
	failing := n.findings.Failing(r.drainer.Options.FailOn)
	lasting := func(finding report.Finding) bool { return !r.isTransientRefusal(finding) }
	switch {
	case len(r.pool.inProgress) > 0:
		s.postponed = true
	case yielded || !r.touched || len(failing) == 0 || slices.ContainsFunc(failing, lasting):
	case s.refusedSince.IsZero():
		s.postponed, s.refusedSince = true, time.Now()
		r.drainer.Warn(n.name, "node %s is refused for now (%s); it is judged again for up to %s", n.name, failing.Summary(), transientRefusalTimeout)
	default:
		s.postponed = time.Since(s.refusedSince) < transientRefusalTimeout
	}
	return yielded || s.postponed
}
