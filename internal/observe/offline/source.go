package offline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// pageSize bounds how many objects are decoded at once.
	pageSize = 500
	// maxOverlaps bounds the pairs of a pod and a second budget, which grow with the square of the input.
	maxOverlaps = 500_000
)

// Judge is a plan from a source. fullStrength is nil, or has the workloads without pods on placeholder nodes.
type Judge func(source, fullStrength observe.Source) report.Report

// Report has the input judged, and adds to the report what the input had and lacked.
func (in *Input) Report(options plan.Options, judge Judge) (report.Report, error) {
	summary := in.summary()
	workloads, err := in.workloadsWithoutPods()
	if err != nil {
		return report.Report{}, err
	}
	summary.Workloads = len(workloads)
	dump, err := in.dumpSource(options, len(workloads) > 0)
	if err != nil {
		return report.Report{}, err
	}
	var fullStrength observe.Source
	sources := []*source{dump}
	if len(workloads) > 0 {
		full, drained, err := in.atFullStrength(workloads)
		if err == nil {
			summary.UnusedBudgets, err = in.unusedBudgets(full)
		}
		if err != nil {
			return report.Report{}, err
		}
		manifests := (&source{dumped: in.dumped, store: full, drained: drained}).open(options)
		fullStrength, sources = manifests, append(sources, manifests)
	}

	result := judge(dump, fullStrength)
	if result.Input != nil {
		summary.Webhooks = result.Input.Webhooks
	}
	summary.Missing, result.Input = in.missing(sources, len(workloads) > 0), &summary
	return result, nil
}

// dumpSource has the input as it is, except that pods get placeholders if it has no nodes at all.
func (in *Input) dumpSource(options plan.Options, hasWorkloads bool) (*source, error) {
	dump := &source{dumped: in.dumped, store: in.store, hasWorkloads: hasWorkloads}
	if len(in.store.objects[nodes]) == 0 && len(in.podNodes) > 0 {
		dump.store, dump.lacksNodes = in.store.clone(), true
		if err := dump.store.addPlaceholderNodes(in.podNodes.UnsortedList()...); err != nil {
			return nil, err
		}
	}
	return dump.open(options), nil
}

// missing lists the resources that a plan has asked for, and that may have been left out of the input.
func (in *Input) missing(sources []*source, hasWorkloads bool) []string {
	missing := sets.New[string]()
	for _, s := range sources {
		for resource := range s.files.asked {
			// An application's manifests are not expected to have what belongs to the whole cluster.
			expected := in.dumped || !kindOf(resource).clusterScoped
			if expected && !in.saved && len(in.store.objects[resource]) == 0 {
				missing.Insert(resource)
			}
		}
	}
	if len(in.custom.definitions) > 0 {
		missing.Delete(definitions)
	}
	// These two are told in other ways.
	if missing.Delete(nodes); hasWorkloads {
		missing.Delete(pods)
	}
	return sets.List(missing)
}

// unusedBudgets finds the budgets among the manifests that select no pod, even at full strength.
func (in *Input) unusedBudgets(full *store) ([]cluster.Ref, error) {
	snapshot := cluster.NewSnapshot(metav1.Now().Time)
	budgetKind := kindOf(budgets)
	err := full.each(budgetKind, func(o object) error {
		if in.manifests.Has(budgetKind.addressOf(o)) {
			budget := cluster.NewBudget(o.(*policyv1.PodDisruptionBudget))
			snapshot.Budgets[budget.Ref] = budget
		}
		return nil
	})
	if err != nil || len(snapshot.Budgets) == 0 {
		return nil, err
	}
	index, unused := cluster.NewIndex(snapshot), sets.KeySet(snapshot.Budgets)
	overlaps := 0
	err = full.each(kindOf(pods), func(pod object) error {
		selecting := index.BudgetsOf(&cluster.Pod{Namespace: pod.GetNamespace(), Labels: pod.GetLabels()})
		for _, budget := range selecting {
			unused.Delete(budget.Ref)
		}
		overlaps += max(0, len(selecting)-1)
		if overlaps > maxOverlaps {
			return fmt.Errorf("%d budgets select the same pods in namespace %s, which is too many to judge; "+
				"a pod with more than one cannot be evicted", len(selecting), pod.GetNamespace())
		}
		return nil
	})
	return slices.SortedFunc(maps.Keys(unused), cluster.Ref.Compare), err
}

// source is an observe.Source on a store.
type source struct {
	store *store
	// dumped is false if the input has only manifests.
	dumped bool
	// lacksNodes is set if real pods are on placeholders, which leaves them without a room check.
	lacksNodes bool
	// hasWorkloads is set if there is something to judge even without nodes.
	hasWorkloads bool
	// drained, if set, names the placeholders to select.
	drained []string

	files  *files
	reader *observe.Reader
}

func (s *source) open(options plan.Options) *source {
	s.files = &files{store: s.store, asked: map[string][]address{}}
	s.reader = &observe.Reader{Client: &kube.Client{}, Objects: s.files, Options: options, PageSize: pageSize}
	return s
}

func (s *source) Select(ctx context.Context, selection observe.Selection) ([]*cluster.Node, error) {
	switch noNodes := len(s.store.objects[nodes]) == 0; {
	case s.drained != nil:
		selection = observe.Selection{Names: s.drained}
	case noNodes && (selection.IgnoreNotFound || s.hasWorkloads && selection.All()):
		return nil, nil
	case noNodes && selection.All():
		return nil, errors.New("the input has no nodes, pods or workloads to judge; " +
			"pass --ignore-not-found if that is fine")
	case noNodes || s.lacksNodes && selection.Selector != nil:
		return nil, errors.New("the input has no Node objects to select from")
	}
	return s.reader.Select(ctx, selection)
}

// Read takes in everything at any depth, since it is all at hand.
func (s *source) Read(ctx context.Context, selected []*cluster.Node, _ observe.Depth) (observe.Observation, error) {
	observation, err := s.reader.Read(ctx, selected, observe.Everything)
	if err != nil {
		return observation, err
	}
	observation.FromFiles, observation.FromManifests = true, !s.dumped
	observation.NodesUnknown = s.lacksNodes || s.drained != nil
	if s.lacksNodes {
		observation.Gaps = append(observation.Gaps, cluster.Gap{
			Resource: nodes, Check: cluster.CheckRoom, Err: notInInput(),
		})
	}
	return observation, nil
}
