package plan

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func gapRules() []rule { return []rule{unreadOwners, unreadClaims, gaps} }

func gaps(s *simulation) {
	for _, gap := range s.Gaps {
		s.notChecked(nil, gap).Nodes = slices.Clone(s.nodes)
	}
}

// unreadOwners covers the pods whose owner references had to be taken on trust.
func unreadOwners(s *simulation) {
	for _, pod := range s.leaving {
		if pod.Owner == nil || !pod.Owner.Readable() || !pod.Live() {
			continue
		}
		for _, owner := range slices.Compact([]cluster.Ref{pod.Owner.Ref, pod.Workload}) {
			if err := s.Controllers[owner].Err; err != nil {
				gap := cluster.Gap{Resource: owner.Kind.Resource(), Check: cluster.CheckOwners, Err: err}
				s.notChecked(pods{pod}, gap)
			}
		}
	}
}

func (s *simulation) notChecked(about pods, gap cluster.Gap) draft {
	cause, fix := gap.Err.Error(), "try again"
	if apierrors.IsForbidden(gap.Err) {
		// The server's text names each object, which would keep like findings from merging.
		cause, fix = "forbidden", "grant get and list on "+gap.Resource
	}
	return s.find(about, report.NotChecked,
		"Could not read %s (%s), so did not check %s", gap.Resource, cause, gap.Check).
		advise(s.readFix(fix)).fix(report.Accept(report.NotChecked, cluster.Ref{}))
}

// unreadClaims refuses a wait that could never be confirmed.
func unreadClaims(s *simulation) {
	unread := func(claim cluster.Ref) bool { return s.Claims[claim].Err != nil }
	for _, pod := range s.leaving {
		if s.options.Wait.Volumes && slices.ContainsFunc(pod.ClaimRefs(), unread) {
			s.find(pods{pod}, report.Forbidden,
				"Could not read persistentvolumeclaims, so cannot tell when their volumes are detached").
				advise(s.readFix("grant get and list on persistentvolumeclaims")).
				advise("do not wait for volumes to be detached", "--wait-for-volumes=false")
		}
	}
}

// readFix is the fix for a read that failed, unless the input is files.
func (s *simulation) readFix(description string) string {
	if s.FromFiles {
		return "add them to the input"
	}
	return description
}
