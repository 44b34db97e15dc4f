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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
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
func (r *Reader) Read(ctx context.Context) (status report.MaintenanceStatus, err error) {
	nodes, err := r.selectNodes(ctx)
	if err != nil {
		return status, err
	}
	// A surged pod can outlast its node's mark. It lacks the label of a built-in controller, which nearly all have.
	unlabelled, err := r.queryPodsOn("", "!pod-template-hash,!controller-revision-hash,!job-name").List(ctx)
	if err := r.tolerate(err, "pods"); err != nil {
		return status, err
	}
	nodes = podsByNode{}.with(unlabelled.Items).listed(nodes)
	var current view
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		current.leases, err = r.readLeases(ctx, nodes)
		return err
	})
	group.Go(func() (err error) {
		current.pods, err = r.readPods(ctx, nodes)
		return r.tolerate(err, "pods")
	})
	err = group.Wait()
	return current.status(nodes, r.Client.Now(), r.OlderThan), err
}

func (r *Reader) selectNodes(ctx context.Context) ([]*cluster.Node, error) {
	selection := r.Nodes
	// A cluster without nodes has a status too.
	selection.IgnoreNotFound = selection.IgnoreNotFound || selection.All()
	return (&observe.Reader{Client: r.Client, PageSize: r.PageSize}).Select(ctx, selection)
}

// tolerate lets the status go on without a resource that may not be read.
func (r *Reader) tolerate(err error, resource string) error {
	if apierrors.IsForbidden(err) {
		if _, told := r.forbidden.LoadOrStore(resource, true); !told {
			r.OnForbidden(resource)
		}
	} else if err != nil {
		return fmt.Errorf("cannot read %s: %w", resource, err)
	}
	return nil
}

// queryPodsOn selects the pods on one node or, without a name, on all.
func (r *Reader) queryPodsOn(node, labels string) kube.Query[pod] {
	selection := kube.Selection{Labels: labels, PageSize: r.PageSize}
	if node != "" {
		selection.Fields = kube.FieldIs("spec.nodeName", node)
	}
	return kube.NewQuery(r.Client, r.Client.Core.Pods(metav1.NamespaceAll), selection, newPod)
}

func (r *Reader) readPods(ctx context.Context, nodes []*cluster.Node) (podsByNode, error) {
	names := cluster.NamesOf(nodes)
	if len(names) > manyNodes {
		names = []string{""}
	}
	found := make([][]pod, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentReads)
	for i, name := range names {
		group.Go(func() error {
			listing, err := r.queryPodsOn(name, "").List(ctx)
			found[i] = listing.Items
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return podsByNode{}.with(slices.Concat(found...)), nil
}

// readLeases returns the Leases of rolls by NAMESPACE/NAME. One that may not be read has no entry.
func (r *Reader) readLeases(ctx context.Context, nodes []*cluster.Node) (map[string]lease, error) {
	api := r.Client.Coordination
	selection := kube.Selection{Labels: marks.LeaseLabel, PageSize: r.PageSize}
	// A role may allow no more than to get the Lease by name.
	listing, err := kube.NewQuery(r.Client, api.Leases(metav1.NamespaceAll), selection, newLease).List(ctx)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, r.tolerate(err, "leases")
	}
	leases, named := kube.ByKey(listing.Items, func(found lease) string { return found.Lease }), sets.New(r.Lease)
	for _, node := range nodes {
		if holder := node.Mark.Holder; holder != nil {
			named.Insert(holder.LeaseName())
		}
	}
	for name := range named {
		key := name.String()
		if _, listed := leases[key]; listed {
			continue
		}
		object, err := kube.Call(ctx, r.Client, api.Leases(name.Namespace).Get, name.Name)
		if err == nil {
			leases[key] = newLease(object)
		} else if apierrors.IsNotFound(err) {
			leases[key] = lease{}
		} else if err := r.tolerate(err, "leases"); err != nil {
			return nil, err
		}
	}
	return leases, nil
}
