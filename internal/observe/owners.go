package observe

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

func (r *Reader) controllerGetters() map[cluster.Kind]getter[cluster.Controller] {
	return map[cluster.Kind]getter[cluster.Controller]{
		cluster.KindDeployment:            getterOf(r, cluster.FromDeployment),
		cluster.KindReplicaSet:            getterOf(r, cluster.FromReplicaSet),
		cluster.KindStatefulSet:           getterOf(r, cluster.FromStatefulSet),
		cluster.KindDaemonSet:             getterOf(r, cluster.FromDaemonSet),
		cluster.KindJob:                   getterOf(r, cluster.FromJob),
		cluster.KindReplicationController: getterOf(r, cluster.FromReplicationController),
	}
}

// awaitedWorkloads lists those of the pods that an earlier drain evicted.
func (r *Reader) awaitedWorkloads(nodes []*cluster.Node) []cluster.Ref {
	var awaited []cluster.Ref
	for _, node := range nodes {
		if r.Options.Wait.Ready {
			awaited = slices.AppendSeq(awaited, maps.Keys(node.PostDrainWaits().Ready))
		}
	}
	return awaited
}

// ownersOfMembers reads the controllers of the pods that share a budget with these.
func (r *collector) ownersOfMembers(ctx context.Context, pods []*cluster.Pod) error {
	index := cluster.NewIndex(r.Snapshot)
	var members []*cluster.Pod
	for budget := range leavingByBudget(index, pods) {
		if r.HasPodsOf(budget.Ref) {
			members = append(members, index.MembersOf(budget)...)
		}
	}
	return r.ownersOf(ctx, members, nil)
}

func (r *collector) ownersOf(ctx context.Context, pods []*cluster.Pod, others []cluster.Ref) error {
	if err := r.discover(ctx, pods); err != nil {
		return err
	}
	// The first pass guesses each Deployment from its ReplicaSet's name; the second corrects that.
	for range 2 {
		wanted := sets.New(others...)
		for _, pod := range pods {
			if pod.Owner != nil {
				wanted.Insert(pod.Owner.Ref, r.WorkloadOf(pod))
			}
		}
		if err := r.controllers(ctx, wanted); err != nil {
			return err
		}
	}
	return nil
}

func (r *collector) controllers(ctx context.Context, refs sets.Set[cluster.Ref]) error {
	getters := r.controllerGetters()
	wanted := map[cluster.Kind]sets.Set[cluster.Ref]{}
	var custom []cluster.Ref
	for ref := range refs {
		switch {
		case r.Controllers[ref].Tried():
		case ref.Custom():
			custom = append(custom, ref)
		case ref.Readable() && wanted[ref.Kind] == nil:
			wanted[ref.Kind] = sets.New(ref)
		case ref.Readable():
			wanted[ref.Kind].Insert(ref)
		}
	}
	if err := r.customOwners(ctx, custom); err != nil {
		return err
	}
	return each(ctx, slices.Collect(maps.Keys(wanted)), func(ctx context.Context, kind cluster.Kind) error {
		readings, err := getters[kind].read(ctx, wanted[kind])
		r.update(func() { maps.Copy(r.Controllers, readings) })
		return err
	})
}

// customKind is how the server serves a kind of custom resource. It is zero for one that it does not.
type customKind struct {
	version  string
	resource metav1.APIResource
	hasScale bool
}

// discover looks up the kinds of these pods' custom owners, once for each command. It asks only
// for their own API groups, where a discovery client would ask for all.
func (r *collector) discover(ctx context.Context, pods []*cluster.Pod) error {
	kinds := map[schema.GroupVersion][]schema.GroupKind{}
	for _, pod := range pods {
		if pod.Owner == nil || !pod.Owner.Custom() {
			continue
		}
		version := schema.GroupVersion{Group: pod.Owner.Group, Version: pod.Owner.Version}
		kind := groupKindOf(pod.Owner.Ref)
		if _, known := r.memory.kind(kind); !known && !slices.Contains(kinds[version], kind) {
			kinds[version] = append(kinds[version], kind)
		}
	}
	return each(ctx, slices.Collect(maps.Keys(kinds)), func(ctx context.Context, version schema.GroupVersion) error {
		list, err := getJSON[metav1.APIResourceList](ctx, r.Reader, "/apis", version.Group, version.Version)
		if err != nil && !apierrors.IsNotFound(err) {
			return r.doWithout(ctx, err, "the API group "+version.Group)
		}
		for _, kind := range kinds[version] {
			r.memory.setKind(kind, findKind(list.APIResources, version.Version, kind.Kind))
		}
		return nil
	})
}

func groupKindOf(ref cluster.Ref) schema.GroupKind {
	return schema.GroupKind{Group: ref.Group, Kind: string(ref.Kind)}
}

func findKind(resources []metav1.APIResource, version, kind string) customKind {
	for _, resource := range resources {
		if resource.Kind == kind && !strings.Contains(resource.Name, "/") {
			isScale := func(other metav1.APIResource) bool { return other.Name == resource.Name+"/scale" }
			return customKind{version, resource, slices.ContainsFunc(resources, isScale)}
		}
	}
	return customKind{}
}

// customOwners reads the scale of each owner that has one. An owner that cannot be read is
// recorded with what discovery says of it.
func (r *collector) customOwners(ctx context.Context, refs []cluster.Ref) error {
	return each(ctx, refs, func(ctx context.Context, ref cluster.Ref) error {
		kind, _ := r.memory.kind(groupKindOf(ref))
		controller, resource, err := r.readCustom(ctx, ref, kind)
		reading := cluster.Reading[cluster.Controller]{Object: controller}
		if apierrors.IsNotFound(err) {
			reading = cluster.Reading[cluster.Controller]{Absent: true}
		} else if err != nil {
			reading.Object = &cluster.Controller{Ref: ref, HasScale: kind.hasScale}
		}
		r.update(func() { r.Controllers[ref] = reading })
		return r.doWithout(ctx, err, resource)
	})
}

// readCustom also returns the resource that it asked for, as RBAC knows it.
func (r *Reader) readCustom(
	ctx context.Context, ref cluster.Ref, kind customKind,
) (*cluster.Controller, string, error) {
	location, resource := path.Join("/apis", ref.Group, kind.version), kind.resource.Name+"."+ref.Group
	if kind.resource.Namespaced {
		location = path.Join(location, "namespaces", ref.Namespace)
	}
	switch {
	case len(content.IsPathSegmentName(ref.Name)) > 0:
		// The server does not check the name in an owner reference.
	case kind.hasScale:
		scale, err := getJSON[autoscalingv1.Scale](ctx, r, location, kind.resource.Name, ref.Name, "scale")
		return cluster.FromScale(ref, scale), resource + "/scale", err
	case ref.IsVirtualMachine() && kind.version != "":
		machine, err := getJSON[cluster.VirtualMachineInstance](ctx, r, location, kind.resource.Name, ref.Name)
		return cluster.FromVirtualMachine(ref, machine), resource, err
	}
	return &cluster.Controller{Ref: ref}, resource, nil
}

// getJSON reads a document that has no typed client.
func getJSON[Document any](ctx context.Context, r *Reader, segments ...string) (*Document, error) {
	var document Document
	body, err := r.objects().Document(ctx, path.Join(segments...))
	if err != nil {
		return &document, err
	}
	return &document, json.Unmarshal(body, &document)
}

// operatorPods reads the other instances of the workloads that an operator's budget holds back,
// since one of them may have to take over.
func (r *collector) operatorPods(ctx context.Context, index *cluster.Index, pods []*cluster.Pod) error {
	var workloads []cluster.Ref
	for _, pod := range pods {
		workload := r.WorkloadOf(pod)
		for _, budget := range index.BudgetsOf(pod) {
			release := cluster.OperatorOf(pod).Release
			switch owner := r.OwnerOf(pod); {
			case workload.IsVirtualMachine() && owner != nil && owner.Migration == cluster.MigrationUnknown:
				// KubeVirt gives a budget only to a machine that must not be shut down.
				r.Controllers[workload] = cluster.Reading[cluster.Controller]{
					Object: &cluster.Controller{Ref: workload, Migration: cluster.MigratesLive},
				}
			case budget.Allows(1) || r.HasPodsOf(workload):
			case release == cluster.BySwitchover || release == cluster.ByUnknownMeans && budget.Manager.Owner.Custom():
				workloads = append(workloads, workload)
			}
		}
	}
	return r.podsInScopes(ctx, workloadScopes(r.Snapshot, workloads))
}
