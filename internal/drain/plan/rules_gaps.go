package plan

import (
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
	fix := report.TryAgain.Do()
	if apierrors.IsForbidden(gap.Err) {
		gap.Err, fix = nil, grantReads(gap.Resource)
	}
	return s.find(about, report.ReadFailed(gap), fix, report.Accept(report.NotChecked, cluster.Ref{}))
}

// unreadClaims refuses a wait that could never be confirmed.
func unreadClaims(s *simulation) {
	if !s.options.Wait.Volumes {
		return
	}
	for _, pod := range s.pods.leaving() {
		if slices.ContainsFunc(pod.Pod.ClaimRefs(), func(claim cluster.Ref) bool { return s.Claims[claim].Err != nil }) {
			s.find(pods{pod}, report.ClaimsUnreadable{}, grantReads("persistentvolumeclaims"), report.SkipVolumeWait.Pass("--wait-for-volumes=false"))
		}
	}
}

func grantReads(resource string) report.Fix {
	return report.Grant(report.Right{Verb: "get", Resource: resource}, report.Right{Verb: "list", Resource: resource})
}
