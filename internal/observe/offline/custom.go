package offline

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

const (
	definitions = "customresourcedefinitions"
	// unreadable stands for the scale of an object without replicas, for which a server answers 500.
	unreadable = "null"
)

// customPath is the URL path of an API group's discovery document, of a custom resource, or of
// its scale. A plan reads these about the custom owners of pods.
type customPath string

func (p customPath) isDiscovery() bool { return strings.Count(string(p), "/") == 3 }

// collection is the path of the list that the object is in.
func (p customPath) collection() string {
	return path.Dir(strings.TrimSuffix(string(p), "/scale"))
}

// resource is what a dump must have for the path to be answered, as kubectl get takes it.
func (p customPath) resource() string {
	if p.isDiscovery() {
		return definitions
	}
	return path.Base(p.collection()) + "." + strings.Split(string(p), "/")[2]
}

// putRedacted keeps no more of a custom resource than a plan reads, since the rest may hold credentials.
func (s *store) putRedacted(at customPath, text []byte) {
	if !at.isDiscovery() && path.Base(string(at)) != "scale" {
		var machine cluster.VirtualMachineInstance
		_ = json.Unmarshal(text, &machine) // other kinds may use its fields' names for other types
		text, _ = json.Marshal(machine)    // it has only strings
	}
	s.custom[at] = text
}

// definition is as much of a CustomResourceDefinition as says where its objects are served.
type definition struct {
	Spec struct {
		Group, Scope string
		Names        struct{ Kind, Plural string }
		Versions     []struct {
			Name         string
			Subresources struct{ Scale *scalePaths }
		}
	}
}

type scalePaths struct{ SpecReplicasPath, LabelSelectorPath string }

// definitionsAndObjects collects an input's definitions and their objects, which may come in any order.
type definitionsAndObjects struct {
	definitions map[schema.GroupKind]definition
	objects     map[schema.GroupKind][]json.RawMessage
}

func (c *definitionsAndObjects) add(kind schema.GroupKind, text json.RawMessage) error {
	if kind != (schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}) {
		if !scheme.Scheme.IsGroupRegistered(kind.Group) {
			c.objects[kind] = append(c.objects[kind], text)
		}
		return nil
	}
	var d definition
	err := json.Unmarshal(text, &d)
	c.definitions[schema.GroupKind{Group: d.Spec.Group, Kind: d.Spec.Names.Kind}] = d
	return err
}

// serve puts in the store what a server with these definitions would answer about these kinds.
func (c *definitionsAndObjects) serve(s *store, wanted func(schema.GroupKind) bool) error {
	discovery := map[customPath][]metav1.APIResource{}
	for kind, d := range c.definitions {
		if !wanted(kind) {
			continue
		}
		resource := metav1.APIResource{
			Name: d.Spec.Names.Plural, Kind: kind.Kind, Namespaced: d.Spec.Scope == "Namespaced",
		}
		for _, version := range d.Spec.Versions {
			group, scale := customPath(path.Join("/apis", kind.Group, version.Name)), version.Subresources.Scale
			discovery[group] = append(discovery[group], resource)
			if scale != nil {
				discovery[group] = append(discovery[group], metav1.APIResource{
					Name: resource.Name + "/scale", Kind: "Scale",
				})
			}
			for _, text := range c.objects[kind] {
				if err := s.serveObject(group, resource, scale, text); err != nil {
					return fmt.Errorf("a %s: %w", kind.Kind, err)
				}
			}
		}
	}
	for group, resources := range discovery {
		s.custom[group], _ = json.Marshal(metav1.APIResourceList{APIResources: resources}) // it has only strings
	}
	return nil
}

func (s *store) serveObject(group customPath, resource metav1.APIResource, paths *scalePaths, text []byte) error {
	var o unstructured.Unstructured
	if err := utiljson.Unmarshal(text, &o.Object); err != nil {
		return err
	}
	collection := path.Join(string(group), resource.Name)
	if resource.Namespaced {
		collection = path.Join(string(group), "namespaces", o.GetNamespace(), resource.Name)
	}
	s.complete.Insert(collection)
	if paths == nil {
		s.putRedacted(customPath(path.Join(collection, o.GetName())), text)
		return nil
	}
	fieldsOf := func(jsonPath string) []string { return strings.Split(strings.TrimPrefix(jsonPath, "."), ".") }
	at := customPath(path.Join(collection, o.GetName(), "scale"))
	replicas, found, _ := unstructured.NestedInt64(o.Object, fieldsOf(paths.SpecReplicasPath)...)
	if !found {
		s.custom[at] = json.RawMessage(unreadable)
		return nil
	}
	scale := autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{UID: o.GetUID()}, Spec: autoscalingv1.ScaleSpec{Replicas: int32(replicas)},
	}
	scale.Status.Selector, _, _ = unstructured.NestedString(o.Object, fieldsOf(paths.LabelSelectorPath)...)
	s.custom[at], _ = json.Marshal(scale) // it has only strings and numbers
	return nil
}
