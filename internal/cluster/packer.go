package cluster

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Packer reduces the pods of one large list. Those of one owner mostly have the same labels and
// needs, which are most of a Pod's memory, so it makes them share those.
type Packer map[types.UID]*Pod

// NewPod is the package's NewPod, with that sharing.
func (latest Packer) NewPod(pod *corev1.Pod) *Pod {
	kept := NewPod(pod)
	if kept.Owner == nil {
		return kept
	}
	if sibling := latest[kept.Owner.UID]; sibling != nil {
		if *sibling.Owner == *kept.Owner {
			kept.Owner = sibling.Owner
		}
		if maps.Equal(sibling.Labels, kept.Labels) {
			kept.Labels = sibling.Labels
		}
		if reflect.DeepEqual(sibling.Requirements, kept.Requirements) {
			kept.Requirements = sibling.Requirements
		}
	}
	latest[kept.Owner.UID] = kept
	return kept
}
