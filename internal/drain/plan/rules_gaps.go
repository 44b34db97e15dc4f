package plan

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func gaps(s *simulation) {
	for _, gap := range s.Gaps {
		s.notChecked(nil, gap).Nodes = slices.Clone(s.nodes)
	}
}

// unreadOwners covers the pods whose owner references had to be taken on trust.
func unreadOwners(s *simulation) {
	for _, pod := range s.pods.leaving() {
		if pod.Pod.Owner == nil || !pod.Pod.Owner.Readable() || !pod.Pod.Live() {
			continue
		}
		for _, owner := range slices.Compact([]cluster.Ref{pod.Pod.Owner.Ref, pod.Workload}) {
			if err := s.Controllers[owner].Err; err != nil {
				s.notChecked(pods{pod}, cluster.Gap{Resource: strings.ToLower(string(owner.Kind)) + "s", Check: cluster.CheckOwners, Err: err})
			}
		}
	}
}

func (s *simulation) notChecked(about pods, gap cluster.Gap) *report.Finding {
	cause, fix := gap.Err.Error(), s.readFix("try again")
	if apierrors.IsForbidden(gap.Err) {
		// The server's text names each object, which would keep like findings from merging.
		cause, fix = "forbidden", s.readFix("grant get and list on "+gap.Resource)
	}
	message := fmt.Sprintf("Could not read %s (%s), so did not check %s", gap.Resource, cause, gap.Check)
	return s.find(about, report.NotChecked, message, fix, report.Accept(report.NotChecked, cluster.Ref{}))
}

// unreadClaims refuses a wait that could never be confirmed.
func unreadClaims(s *simulation) {
	if !s.options.Wait.Volumes {
		return
	}
	for _, pod := range s.pods.leaving() {
		if slices.ContainsFunc(pod.Pod.ClaimRefs(),
			func(claim cluster.Ref) bool { return s.Claims[claim].Err != nil }) {
			s.find(pods{pod}, report.Forbidden,
				"Could not read persistentvolumeclaims, so cannot tell when their volumes are detached",
				s.readFix("grant get and list on persistentvolumeclaims"),
				report.Do("do not wait for volumes to be detached").Pass("--wait-for-volumes=false"))
		}
	}
}

// readFix is the fix for a read that failed, unless the input is files.
func (s *simulation) readFix(description string) report.Fix {
	if s.FromFiles {
		return report.Do("add them to the input")
	}
	return report.Do(description)
}
