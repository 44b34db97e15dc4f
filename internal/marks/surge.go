package marks

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// SurgeKey is the annotation that holds a Surge mark.
const SurgeKey = "kubectl-ops/surge"

// Surge is our mark on a pod that was taken from its ReplicaSet to make that start another.
// It holds all that is needed to give the pod back.
type Surge struct {
	header
	TemplateHash  string    `json:"templateHash"`
	ReplicaSet    string    `json:"replicaSet"`
	ReplicaSetUID types.UID `json:"replicaSetUID"`
	// Ready is how many other pods of the Deployment must be ready before this one may go.
	Ready int       `json:"ready"`
	Since time.Time `json:"since"`
	// PodUID tells the pod from a copy of it.
	PodUID types.UID `json:"podUID,omitempty"`
}

// ReadSurge returns the mark among a pod's annotations, or nil if there is none.
func ReadSurge(annotations map[string]string) (*Surge, error) {
	mark, err := decode[Surge](annotations, SurgeKey)
	if mark != nil {
		// The pod can still be given back, and must not go without a replacement.
		mark.Ready = max(mark.Ready, 1)
	}
	return mark, err
}

func (s Surge) problem() string {
	switch {
	case s.TemplateHash == "" || s.ReplicaSet == "" || s.ReplicaSetUID == "":
		return "it names no ReplicaSet"
	case len(validation.IsDNS1123Subdomain(s.ReplicaSet))+len(validation.IsValidLabelValue(s.TemplateHash)) > 0:
		return "it has an invalid name or hash for a ReplicaSet"
	default:
		return ""
	}
}

// ReadOrphanedSurge is ReadSurge for a pod with no controller. Its mark counts only if it was
// written on this very pod, whose Deployment has since been deleted with --cascade=orphan.
func ReadOrphanedSurge(annotations map[string]string, pod types.UID) *Surge {
	if mark, _ := ReadSurge(annotations); mark != nil && mark.PodUID != "" && mark.PodUID == pod {
		return mark
	}
	return nil
}

// Annotation is the mark's value in a merge patch.
func (s Surge) Annotation() *string {
	s.Version = version
	return new(encode(s))
}
