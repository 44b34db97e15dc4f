// Package offline plans without a cluster. It loads objects from files, or records them from a
// server, and answers an observe.Reader's reads from them. A plan from files therefore makes
// the same reads, and applies the same rules, as a plan from a server.
package offline

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
)

// object is a built-in API object.
type object interface {
	runtime.Object
	metav1.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// address names an object or, without a name, a resource in one namespace or in all.
type address struct{ resource, namespace, name string }

func (a address) String() string { return path.Join(a.resource, a.namespace, a.name) }

func (a address) compare(other address) int {
	return cmp.Or(cmp.Compare(a.namespace, other.namespace), cmp.Compare(a.name, other.name))
}

// store holds objects as protobuf, which takes a tenth of the memory of their structs.
type store struct {
	objects map[string]map[address][]byte
	// custom holds JSON, since no client has a type for it.
	custom map[customPath]json.RawMessage
	// complete holds the addresses under which the store has all that the cluster had. Anywhere
	// else, an object that is missing is unknown, not absent.
	complete sets.Set[string]
}

func newStore() *store {
	return &store{
		objects: map[string]map[address][]byte{}, custom: map[customPath]json.RawMessage{},
		complete: sets.New[string](),
	}
}

func (s *store) clone() *store {
	clone := &store{objects: map[string]map[address][]byte{}, custom: s.custom, complete: s.complete.Clone()}
	for resource, objects := range s.objects {
		clone.objects[resource] = maps.Clone(objects)
	}
	return clone
}

func (s *store) put(k kind, o object) error {
	// Who set a node's cordon is read from its managed fields. No rule reads any others.
	if k.resource != nodes {
		o.SetManagedFields(nil)
	}
	encoded, err := o.Marshal()
	if s.objects[k.resource] == nil {
		s.objects[k.resource] = map[address][]byte{}
	}
	s.objects[k.resource][k.addressOf(o)] = encoded
	return err
}

// get returns nil if the store lacks the object.
func (s *store) get(k kind, at address) (object, error) {
	encoded, present := s.objects[k.resource][at]
	if !present {
		return nil, nil
	}
	o := k.new()
	return o, o.Unmarshal(encoded)
}

// addresses lists a resource's objects in the server's order.
func (s *store) addresses(resource string) []address {
	return slices.SortedFunc(maps.Keys(s.objects[resource]), address.compare)
}

// each visits the objects of one kind, in order.
func (s *store) each(k kind, visit func(object) error) error {
	for _, at := range s.addresses(k.resource) {
		o, err := s.get(k, at)
		if err == nil {
			err = visit(o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *store) hasAll(at address) bool {
	return s.complete.HasAny(at.resource, address{resource: at.resource, namespace: at.namespace}.String(), at.String())
}
