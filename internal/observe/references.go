package observe

import (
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

type ownerReading = cluster.Reading[cluster.Controller]

// awaitedWorkloads lists those of the pods that an earlier drain evicted.
func (r *Reader) awaitedWorkloads(nodes []*cluster.Node) (awaited []cluster.Ref) {
	for _, node := range nodes {
		if r.Options.Wait.Ready {
			awaited = slices.AppendSeq(awaited, maps.Keys(node.PostDrainWaits().Ready))
		}
	}
	return awaited
}

// ownersOfMembers reads the controllers of the pods that share a budget with these.
func (c *collector) ownersOfMembers(pods []*cluster.Pod) {
	index := cluster.NewIndex(c.Snapshot)
	var members []*cluster.Pod
	for budget := range leavingByBudget(index, pods) {
		if c.HasPodsOf(budget.Ref) {
			members = append(members, index.MembersOf(budget)...)
		}
	}
	c.ownersOf(members)
}

// ownersOf reads the pods' owners and workloads, and some other controllers along with them.
func (c *collector) ownersOf(pods []*cluster.Pod, others ...cluster.Ref) {
	c.discover(pods)
	// The first pass guesses each Deployment from its ReplicaSet's name; the second corrects that.
	for range 2 {
		wanted := sets.New(others...)
		for _, pod := range pods {
			if pod.Owner != nil {
				wanted.Insert(pod.Owner.Ref, c.WorkloadOf(pod))
			}
		}
		var custom []cluster.Ref
		builtIn := map[cluster.Kind][]cluster.Ref{}
		for ref := range wanted {
			switch {
			case c.Controllers[ref].Tried():
			case ref.Custom():
				custom = append(custom, ref)
			case ref.Readable():
				builtIn[ref.Kind] = append(builtIn[ref.Kind], ref)
			}
		}
		each(slices.Values(custom), c.customOwner)
		each(maps.Values(builtIn), func(refs []cluster.Ref) {
			readings := readByName(c.ctx, c.Reader, refs, cluster.NewController)
			c.update(func() { maps.Copy(c.Controllers, readings) })
		})
	}
}

// customKind is how the server serves a kind of custom resource. It is zero for one that it does not.
type customKind struct {
	version  string
	resource metav1.APIResource
	hasScale bool
}

// discover looks up the kinds of these pods' custom owners, once for each command. It asks only
// for their own API groups, where a discovery client would ask for all.
func (c *collector) discover(pods []*cluster.Pod) {
	kinds := map[schema.GroupVersion][]schema.GroupKind{}
	for _, pod := range pods {
		if pod.Owner == nil || !pod.Owner.Custom() {
			continue
		}
		version, kind := schema.GroupVersion{Group: pod.Owner.Group, Version: pod.Owner.Version}, kindOf(pod.Owner.Ref)
		if _, known := c.customKinds.Load(kind); !known && !slices.Contains(kinds[version], kind) {
			kinds[version] = append(kinds[version], kind)
		}
	}
	each(maps.Keys(kinds), func(version schema.GroupVersion) {
		var list metav1.APIResourceList
		err := c.getJSON(path.Join("/apis", version.Group, version.Version), &list)
		if err != nil && !apierrors.IsNotFound(err) {
			c.tolerate(err, "the API group "+version.Group, noCheck)
			return
		}
		for _, kind := range kinds[version] {
			c.customKinds.Store(kind, findKind(list.APIResources, version.Version, kind.Kind))
		}
	})
}

func kindOf(ref cluster.Ref) schema.GroupKind {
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

// customOwner reads an owner's scale, or a virtual machine itself. Any other owner, and one that
// cannot be read, is recorded with what discovery says of it.
func (c *collector) customOwner(ref cluster.Ref) {
	discovered, _ := c.customKinds.Load(kindOf(ref))
	kind, _ := discovered.(customKind)
	location, resource := path.Join("/apis", ref.Group, kind.version), kind.resource.Name+"."+ref.Group
	if kind.resource.Namespaced {
		location = path.Join(location, "namespaces", ref.Namespace)
	}
	location = path.Join(location, kind.resource.Name, ref.Name)
	reading := ownerReading{Object: &cluster.Controller{Ref: ref}}
	var err error
	switch {
	case len(content.IsPathSegmentName(ref.Name)) > 0:
		// The server does not check the name in an owner reference.
	case kind.hasScale:
		var scale autoscalingv1.Scale
		err = c.getJSON(location+"/scale", &scale)
		reading.Object = cluster.FromScale(ref, &scale)
		resource += "/scale"
	case ref.IsVirtualMachine() && kind.version != "":
		var machine cluster.VirtualMachineInstance
		err = c.getJSON(location, &machine)
		reading.Object = cluster.FromVirtualMachine(ref, &machine)
	}
	if apierrors.IsNotFound(err) {
		reading = ownerReading{Absent: true}
	} else if err != nil {
		reading.Object = &cluster.Controller{Ref: ref, HasScale: kind.hasScale}
		c.tolerate(err, resource, noCheck)
	}
	c.update(func() { c.Controllers[ref] = reading })
}

// getJSON reads a document that has no typed client, as json.Unmarshal does.
func (c *collector) getJSON(location string, into any) error {
	body, err := c.objects().Document(c.ctx, location)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// storage reads the pods' claims and their volumes, where room, a surge or a wait depends on them.
func (c *collector) storage(nodes []*cluster.Node, pods []*cluster.Pod) {
	if !c.Whole && !c.Options.ZeroDowntime && !c.Options.Wait.Volumes {
		return
	}
	claims := sets.New[cluster.Ref]()
	for _, node := range nodes {
		maps.Copy(claims, node.PostDrainWaits().Claims)
	}
	for _, pod := range pods {
		claims.Insert(pod.ClaimRefs()...)
	}
	claims = claims.Difference(sets.KeySet(c.Claims))
	maps.Copy(c.Claims, readByName(c.ctx, c.Reader, claims.UnsortedList(), cluster.NewClaim))

	volumes := sets.New[cluster.Ref]()
	for _, claim := range c.Claims {
		if claim.Object != nil && claim.Object.Volume != "" {
			volumes.Insert(cluster.KindVolume.Named("", claim.Object.Volume))
		}
	}
	volumes = volumes.Difference(sets.KeySet(c.Volumes))
	maps.Copy(c.Volumes, readByName(c.ctx, c.Reader, volumes.UnsortedList(), cluster.NewVolume))
}
