package observe

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

func withField(field, value string) kube.Selection {
	return kube.Selection{Fields: fields.OneTermEqualSelector(field, value).String()}
}

func (r *Reader) nodeQuery(selection kube.Selection) kube.Query[*cluster.Node] {
	return queryOf(r, "", selection, cluster.NewNode)
}

func (r *Reader) pods() resource[*cluster.Pod] {
	return resource[*cluster.Pod]{r.cache, cluster.KindPod, (*cluster.Pod).Ref,
		func(namespace string, selection kube.Selection) kube.Query[*cluster.Pod] {
			return queryOf(r, namespace, selection, cluster.Packer{}.NewPod)
		}}
}

func (r *Reader) podsOnQuery(node string) query[*cluster.Pod] {
	isOnNode := func(pod *cluster.Pod) bool { return pod.Node == node }
	return query[*cluster.Pod]{r.pods(), "", withField("spec.nodeName", node), isOnNode}
}

func budgetRef(budget *cluster.Budget) cluster.Ref { return budget.Ref }

func (r *Reader) allBudgets() query[*cluster.Budget] {
	return resourceOf(r, cluster.NewBudget, budgetRef).in("")
}

func (r *Reader) listPodsOn(ctx context.Context, node string) (kube.Listing[*cluster.Pod], error) {
	listing, err := r.podsOnQuery(node).List(ctx)
	if err != nil {
		return listing, fmt.Errorf("cannot list the pods on node %s: %w", node, err)
	}
	return listing, nil
}

// PodsOn reads a node's pods afresh.
func (r *Reader) PodsOn(ctx context.Context, node string) ([]*cluster.Pod, error) {
	listing, err := r.uncached().listPodsOn(ctx, node)
	return listing.Items, err
}

// AllPods reads every pod. A roll lists them only once, for this and for its plans.
func (r *Reader) AllPods(ctx context.Context) ([]*cluster.Pod, error) {
	listing, err := r.pods().in("").List(ctx)
	return listing.Items, err
}
