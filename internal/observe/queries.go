package observe

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

func (r *Reader) paged(selection kube.Selection) kube.Selection {
	selection.PageSize = r.PageSize
	return selection
}

func (r *Reader) nodeQuery(selection kube.Selection) kube.Query[*cluster.Node] {
	return kube.NewQuery(r.Client, r.Client.Core.Nodes(), r.paged(selection), cluster.NewNode)
}

func (r *Reader) podQuery(namespace string, selection kube.Selection) kube.Query[*cluster.Pod] {
	return kube.NewQuery(r.Client, r.Client.Core.Pods(namespace), r.paged(selection), cluster.NewPod)
}

func (r *Reader) allPodsQuery() kube.Query[*cluster.Pod] {
	return kube.NewQuery(r.Client, r.Client.Core.Pods(""), r.paged(kube.Selection{}), cluster.Packer{}.NewPod)
}

func (r *Reader) podsOnQuery(node string) query[*cluster.Pod] {
	server := r.podQuery("", kube.Selection{Fields: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	return r.caches.pods.some(server, func(pod *cluster.Pod) bool { return pod.Node == node })
}

func (r *Reader) budgetQuery() kube.Query[*cluster.Budget] {
	return kube.NewQuery(r.Client, r.Client.Policy.PodDisruptionBudgets(""), r.paged(kube.Selection{}), cluster.NewBudget)
}

func (r *Reader) attachmentQuery() kube.Query[*cluster.Attachment] {
	return kube.NewQuery(r.Client, r.Client.Storage.VolumeAttachments(), r.paged(kube.Selection{}), cluster.NewAttachment)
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
	listing, err := r.caches.pods.all(r.allPodsQuery()).List(ctx)
	return listing.Items, err
}
