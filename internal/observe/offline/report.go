package offline

import (
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// maxOverlaps bounds the pairs of a pod and a second budget, which grow with the square of the input.
const maxOverlaps = 500_000

// Judge is a plan from a source. fullStrength is nil, or has the workloads without pods on placeholder nodes.
type Judge func(source, fullStrength observe.Source) report.Report

// Report has the input judged, and adds to the report what the input had and lacked.
func (in *Input) Report(options plan.Options, judge Judge) (report.Report, error) {
	workloads := in.workloadsWithoutPods()
	summary := in.summary()
	summary.Workloads = len(workloads)
	dump := in.newSource(in.store, options)
	dump.hasWorkloads = len(workloads) > 0
	if summary.Nodes == 0 && len(in.podNodes) > 0 {
		dump.store, dump.lacksNodes = in.store.clone(), true
		dump.store.addPlaceholderNodes(in.podNodes.UnsortedList()...)
	}

	var result report.Report
	missing := dump.missing
	if dump.hasWorkloads {
		manifests := in.newSource(in.store.clone(), options)
		err := manifests.bringToFullStrength(workloads)
		if err == nil {
			summary.UnusedBudgets, err = in.unusedBudgets(manifests.store)
		}
		if err != nil {
			return result, err
		}
		result = judge(dump, manifests)
		missing = missing.Union(manifests.missing).Delete("pods") // the number of workloads tells of that
	} else {
		result = judge(dump, nil)
	}

	if len(in.custom.definitions) > 0 {
		missing.Delete(definitions)
	}
	if in.saved {
		// The file says for itself what it has all of.
		missing.Clear()
	}
	summary.Missing = sets.List(missing.Delete("nodes")) // a finding tells of those
	if result.Input != nil {
		summary.Webhooks = result.Input.Webhooks
	}
	result.Input = &summary
	return result, nil
}

func (in *Input) count(kind cluster.Kind) int { return len(in.store.objects[kind]) }

// summary says what was read, and what was assumed on the way.
func (in *Input) summary() report.Input {
	namespaces := sets.New[string]()
	for _, objects := range in.store.objects {
		for ref := range objects {
			namespaces.Insert(ref.Namespace)
		}
	}
	summary := in.noted
	summary.Nodes, summary.Pods = in.count(cluster.KindNode), in.count(cluster.KindPod)
	summary.Namespaces = sets.List(namespaces.Delete(""))
	if len(summary.Namespaces) < 2 {
		summary.WithoutNamespace = 0
	}
	return summary
}

// unusedBudgets finds the budgets among the manifests that select no pod, even at full strength.
func (in *Input) unusedBudgets(full *store) ([]cluster.Ref, error) {
	snapshot := cluster.NewSnapshot(time.Now())
	for ref, budget := range full.all(cluster.KindBudget) {
		if in.manifests.Has(ref) {
			snapshot.Budgets[ref] = cluster.NewBudget(budget.(*policyv1.PodDisruptionBudget))
		}
	}
	if len(snapshot.Budgets) == 0 {
		return nil, nil
	}
	index, unused, overlaps := cluster.NewIndex(snapshot), sets.KeySet(snapshot.Budgets), 0
	for ref, pod := range full.all(cluster.KindPod) {
		selecting := index.BudgetsOf(&cluster.Pod{Namespace: ref.Namespace, Labels: pod.GetLabels()})
		for _, budget := range selecting {
			unused.Delete(budget.Ref)
		}
		overlaps += max(0, len(selecting)-1)
		if overlaps > maxOverlaps {
			return nil, fmt.Errorf("%d budgets select the same pods in namespace %s, which is too many to judge; "+
				"a pod with more than one cannot be evicted", len(selecting), ref.Namespace)
		}
	}
	return cluster.SortedRefs(unused), nil
}
