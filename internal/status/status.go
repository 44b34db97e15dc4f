// Package status reads what maintenance is under way in a cluster, and what was left behind.
// It only reads, and goes by the marks on nodes, pods and Leases, so it works from any machine.
package status

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// manyNodes have their pods read in one list of all pods, in place of a list for each.
	manyNodes       = 100
	concurrentReads = 16
)

// Reader reads the status of some nodes.
type Reader struct {
	Client   *kube.Client
	PageSize int64
	Nodes    observe.Selection
	// OlderThan leaves out the nodes that are known to have been listed for less time.
	OlderThan time.Duration
	// Lease is read by name, beside those with a roll's label, which the first release did not set.
	Lease types.NamespacedName
	// OnForbidden is told, once for each resource, what the status has to do without.
	OnForbidden func(resource string)

	forbidden sync.Map
}

// Read returns the status now.
func (r *Reader) Read(ctx context.Context) (report.MaintenanceStatus, error) {
	nodes, err := r.selectNodes(ctx)
	if err != nil {
		return report.MaintenanceStatus{}, err
	}
	surged, err := r.surgedPods(ctx)
	if err := r.tolerate(err, "pods"); err != nil {
		return report.MaintenanceStatus{}, err
	}
	current := view{
		nodes: slices.DeleteFunc(nodes, func(node *cluster.Node) bool { return !needsAttention(node, surged) }),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		current.leases, err = r.readLeases(ctx, current.nodes)
		return err
	})
	group.Go(func() (err error) {
		current.pods, err = r.readPods(ctx, current.nodes)
		return r.tolerate(err, "pods")
	})
	if err := group.Wait(); err != nil {
		return report.MaintenanceStatus{}, err
	}
	return current.status(r.Client.Now(), r.OlderThan), nil
}

func (r *Reader) selectNodes(ctx context.Context) ([]*cluster.Node, error) {
	selection := r.Nodes
	// A cluster without nodes has a status too.
	selection.IgnoreNotFound = selection.IgnoreNotFound || selection.All()
	return (&observe.Reader{Client: r.Client, PageSize: r.PageSize}).Select(ctx, selection)
}

// tolerate lets the status go on without a resource that may not be read.
func (r *Reader) tolerate(err error, resource string) error {
	if err != nil && !apierrors.IsForbidden(err) {
		return fmt.Errorf("cannot read %s: %w", resource, err)
	}
	if err != nil {
		if _, told := r.forbidden.LoadOrStore(resource, true); !told {
			r.OnForbidden(resource)
		}
	}
	return nil
}

// podQuery selects the pods on one node or, without a name, on all.
func (r *Reader) podQuery(node string) kube.Query[pod] {
	selection := kube.Selection{PageSize: r.PageSize}
	if node != "" {
		selection.Fields = fields.OneTermEqualSelector("spec.nodeName", node).String()
	}
	return kube.NewQuery(r.Client, r.Client.Core.Pods(corev1.NamespaceAll), selection, newPod)
}

// surgedPods lists the pods that may be surged, on any node: one can outlast its node's mark. It
// leaves out those that have the label of a built-in controller, which is nearly all.
func (r *Reader) surgedPods(ctx context.Context) (podsByNode, error) {
	selection := kube.Selection{PageSize: r.PageSize, Labels: "!pod-template-hash,!controller-revision-hash,!job-name"}
	listing, err := kube.NewQuery(r.Client, r.Client.Core.Pods(corev1.NamespaceAll), selection, newPod).List(ctx)
	pods := podsByNode{}
	pods.add(listing.Items)
	return pods, err
}

func (r *Reader) readPods(ctx context.Context, nodes []*cluster.Node) (podsByNode, error) {
	names := []string{""}
	if len(nodes) <= manyNodes {
		names = nil
		for _, node := range nodes {
			names = append(names, node.Name)
		}
	}
	lists := make([][]pod, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i, name := range names {
		group.Go(func() error {
			listing, err := r.podQuery(name).List(ctx)
			lists[i] = listing.Items
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	pods := podsByNode{}
	pods.add(slices.Concat(lists...))
	return pods, nil
}
