// Package offline plans without a cluster. It loads objects from files, or records them from a
// server, and answers an observe.Reader's reads from them. A plan from files therefore makes
// the same reads, and applies the same rules, as a plan from a server.
package offline

import (
	"encoding/json"
	"iter"
	"maps"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// kinds lists what is kept of the input. All other built-in kinds are skipped.
func kinds() []cluster.Kind {
	return []cluster.Kind{
		cluster.KindNode, cluster.KindNamespace, cluster.KindPod,
		cluster.KindDeployment, cluster.KindReplicaSet, cluster.KindStatefulSet, cluster.KindDaemonSet,
		cluster.KindReplicationController, cluster.KindJob, cluster.KindCronJob,
		cluster.KindAutoscaler, cluster.KindBudget, cluster.KindClaim, cluster.KindVolume,
		cluster.KindService, cluster.KindNetworkPolicy, cluster.KindMutatingWebhooks, cluster.KindValidatingWebhooks,
	}
}

func isClusterScoped(ref cluster.Ref) bool {
	return ref.Is(cluster.KindNode, cluster.KindNamespace, cluster.KindVolume,
		cluster.KindMutatingWebhooks, cluster.KindValidatingWebhooks)
}

// isUnreferenced reports whether no object names those of this kind, so that nothing shows whether
// the input lacks some. The plan takes the input as it is, and says so if there are none at all.
func isUnreferenced(ref cluster.Ref) bool {
	return ref.Is(cluster.KindNode, cluster.KindPod, cluster.KindBudget, cluster.KindService,
		cluster.KindNetworkPolicy, cluster.KindMutatingWebhooks, cluster.KindValidatingWebhooks)
}

// kindNamed is empty for a kind that is not kept. It also finds one that is spelled in another case or put
// in another built-in group, so that it is refused and not skipped. A custom resource's group always has a
// dot, and none is a budget.
func kindNamed(name schema.GroupVersionKind) cluster.Kind {
	return lists.Find(kinds(), func(kind cluster.Kind) bool {
		return strings.EqualFold(string(kind), name.Kind) &&
			(kind.All().Group == name.Group || !strings.Contains(name.Group, ".") || kind == cluster.KindBudget)
	})
}

// object is an API object of a built-in kind.
type object interface {
	runtime.Object
	metav1.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

func newObject(kind cluster.Kind) object {
	o, _ := scheme.Scheme.New(kind.GroupVersionKind())
	return o.(object)
}

func refOf(o object) cluster.Ref {
	kinds, _, _ := scheme.Scheme.ObjectKinds(o)
	return cluster.Kind(kinds[0].Kind).Named(o.GetNamespace(), o.GetName())
}

// addressOf spells a ref as a saved file does: RESOURCE[/NAMESPACE][/NAME].
func addressOf(ref cluster.Ref) string {
	return path.Join(ref.Kind.Resource(), ref.Namespace, ref.Name)
}

// store holds objects as protobuf, which takes a tenth of the memory of their structs. Neither
// encoding a built-in type nor decoding the result can fail.
type store struct {
	objects map[cluster.Kind]map[cluster.Ref][]byte
	// custom holds JSON, since no client has a type for it.
	custom map[customPath]json.RawMessage
	// complete holds the addresses under which the store has all that the cluster had. Anywhere
	// else, an object that is missing is unknown, not absent.
	complete sets.Set[string]
}

func newStore() *store {
	return &store{map[cluster.Kind]map[cluster.Ref][]byte{}, map[customPath]json.RawMessage{}, sets.New[string]()}
}

// clone returns a store to which objects can be added without changing this one.
func (s store) clone() *store {
	s.objects = maps.Clone(s.objects)
	for kind, objects := range s.objects {
		s.objects[kind] = maps.Clone(objects)
	}
	return &s
}

func (s *store) put(o object) {
	ref := refOf(o)
	// Who set a node's cordon is read from its managed fields. No rule reads any others.
	if ref.Kind != cluster.KindNode {
		o.SetManagedFields(nil)
	}
	if s.objects[ref.Kind] == nil {
		s.objects[ref.Kind] = map[cluster.Ref][]byte{}
	}
	s.objects[ref.Kind][ref], _ = o.Marshal()
}

// get returns nil if the store lacks the object.
func (s *store) get(ref cluster.Ref) object {
	encoded := s.objects[ref.Kind][ref]
	if encoded == nil {
		return nil
	}
	o := newObject(ref.Kind)
	_ = o.Unmarshal(encoded)
	return o
}

// refs lists the objects of a kind in the server's order.
func (s *store) refs(kind cluster.Kind) []cluster.Ref {
	return cluster.SortedRefs(s.objects[kind])
}

// all decodes the objects of a kind one at a time, in order.
func (s *store) all(kind cluster.Kind) iter.Seq2[cluster.Ref, object] {
	return func(yield func(cluster.Ref, object) bool) {
		for _, ref := range s.refs(kind) {
			if !yield(ref, s.get(ref)) {
				return
			}
		}
	}
}

func (s *store) hasAll(in cluster.Ref) bool {
	return s.complete.HasAny(in.Kind.Resource(), addressOf(in.Kind.Named(in.Namespace, "")), addressOf(in))
}
