package tokens

import (
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Action is what was done to an object.
type Action string

// The actions of a Change.
const (
	Created Action = "created"
	// Revoked and Pruned are for a token's Secret, Deleted for a pull Secret or a RoleBinding.
	Revoked Action = "revoked"
	Pruned  Action = "pruned"
	Deleted Action = "deleted"
	// Updated means that a service account lost references to Secrets.
	Updated Action = "updated"
)

// Change is one write to the cluster.
type Change struct {
	Action    Action           `json:"action"`
	Kind      token.ObjectKind `json:"kind"`
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Reason    string           `json:"reason,omitempty"`
}

// Observer is told what an operation is doing. Calls never overlap, and carry no secret.
type Observer interface {
	// Progress says what the operation is waiting for or has found.
	Progress(text string)
	// Warn says what it could not check or had to leave.
	Warn(text string)
	// Changed reports an object that it removed or edited, or would have in a dry run.
	Changed(Change)
}

// reporter keeps the calls of parallel work to an Observer from overlapping.
type reporter struct {
	lock     sync.Mutex
	observer Observer
}

func (r *reporter) progressf(format string, args ...any) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.observer.Progress(fmt.Sprintf(format, args...))
}

func (r *reporter) warnf(format string, args ...any) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.observer.Warn(fmt.Sprintf(format, args...))
}

func (r *reporter) changed(change Change) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.observer.Changed(change)
}

// warnIfForbidden turns a missing right into a warning.
func (r *reporter) warnIfForbidden(err error, what string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	r.warnf("%s are not shown: you may not list them", what)
	return nil
}
