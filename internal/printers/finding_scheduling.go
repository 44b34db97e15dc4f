package printers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// SchedulingText explains an estimate other than Fits.
func SchedulingText(s report.Scheduling) string {
	switch {
	case s.Outcome == report.Unpredictable:
		return describeUnknown(s.Unknown)
	case s.Outcome == report.Preempts:
		return fmt.Sprintf("%s on node %s", s.Victim, s.VictimNode)
	case s.TemplateNode != "":
		return "its template names the node " + s.TemplateNode + textIf(s.Outcome != report.Returns, ", which is missing, not Ready or full")
	case s.Nodes == 0:
		return "no node stays"
	case len(s.Rejections) == 0:
		return "no node that stays matches " + describeSelectors(s.Selectors)
	}
	type line struct {
		nodes int
		text  string
	}
	lines := make([]line, len(s.Rejections))
	for i, rejection := range s.Rejections {
		lines[i] = line{rejection.Nodes, describeRejection(rejection, s.Selectors)}
	}
	slices.SortFunc(lines, func(a, b line) int { return cmp.Or(b.nodes-a.nodes, cmp.Compare(a.text, b.text)) })
	parts := make([]string, len(lines))
	for i, l := range lines {
		verb, rest, _ := strings.Cut(l.text, " ")
		if l.nodes == 1 {
			verb = cmp.Or(map[string]string{"are": "is", "have": "has", "do": "does", "would": "would"}[verb], verb+"s")
		}
		parts[i] = fmt.Sprintf("%d %s %s", l.nodes, verb, rest)
	}
	return fmt.Sprintf("0 of %d nodes fit: %s", s.Nodes, strings.Join(parts, ", "))
}

// describeRejection starts with a verb in the plural.
func describeRejection(r report.Rejection, selectors []report.NodeSelector) string {
	switch {
	case r.Filter == report.SelectorMismatch:
		return "do not match " + describeSelectors(selectors)
	case r.Request.Name == corev1.ResourcePods:
		return "have no pod slot free"
	case r.Filter == report.InsufficientResource:
		return fmt.Sprintf("lack %s (needs %s, at most %s free)", r.Request.Name, r.Request.Quantity(), r.MostFree.Quantity())
	}
	return map[report.Filter]string{
		report.NotReady:             "are not Ready",
		report.MarkedUnschedulable:  "are cordoned",
		report.UntoleratedTaint:     "have an untolerated taint",
		report.HostPortInUse:        "have its host port in use",
		report.TopologySpread:       "would break its topology spread",
		report.PodAffinity:          "do not satisfy its pod affinity",
		report.PodAntiAffinity:      "conflict with its pod anti-affinity",
		report.ExistingAntiAffinity: "conflict with another pod's anti-affinity",
	}[r.Filter]
}

func describeSelectors(selectors []report.NodeSelector) string {
	names := make([]string, len(selectors))
	for i, selector := range selectors {
		names[i] = map[report.NodeSelector]string{
			report.PodNodeSelector:    "its node selector",
			report.PodNodeAffinity:    "its node affinity",
			report.VolumeNodeAffinity: "its volume's node affinity",
			report.VolumeZone:         "its volume's zone",
		}[selector]
	}
	return strings.Join(names, " and ")
}

func describeUnknown(u report.Unknown) string {
	state := map[report.StorageState]string{
		report.StorageMissing:    "is missing",
		report.StorageUnreadable: "could not be read",
		report.StorageUnbound:    "is not bound to a volume",
	}[u.State]
	switch {
	case u.Volume != "":
		return fmt.Sprintf("the volume %s of its claim %s %s", u.Volume, u.Claim.Path(), state)
	case u.Claim.Name != "":
		return fmt.Sprintf("its claim %s %s", u.Claim.Path(), state)
	case u.Namespaces:
		return "its affinity selects namespaces, which could not be read"
	}
	feature := map[cluster.Feature]string{
		cluster.OtherScheduler:  "the scheduler " + u.Unmodelled.Name,
		cluster.ResourceClaims:  "resource claims (dynamic resource allocation)",
		cluster.SchedulingGroup: "a schedulingGroup",
	}[u.Unmodelled.Feature]
	return "it uses " + feature + ", which the estimate does not model"
}
