package marks

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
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
}

// ReadSurge returns the mark among a pod's annotations, or nil if there is none.
func ReadSurge(annotations map[string]string) (*Surge, error) {
	mark, err := decode[Surge](annotations, SurgeKey)
	if mark != nil && (mark.TemplateHash == "" || mark.ReplicaSet == "" || mark.ReplicaSetUID == "") {
		return nil, fmt.Errorf("annotation %s is damaged: it names no ReplicaSet", SurgeKey)
	}
	return mark, err
}

// Annotation is the mark's value in a merge patch.
func (s Surge) Annotation() *string {
	s.Version = version
	return new(encode(s))
}
