package tokens

import (
	"fmt"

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

func (c *Client) progressf(format string, args ...any) {
	c.reporting.Lock()
	defer c.reporting.Unlock()
	c.observer.Progress(fmt.Sprintf(format, args...))
}

func (c *Client) warnf(format string, args ...any) {
	c.reporting.Lock()
	defer c.reporting.Unlock()
	c.observer.Warn(fmt.Sprintf(format, args...))
}

func (c *Client) changed(action Action, kind token.ObjectKind, namespace, name, reason string) {
	c.reporting.Lock()
	defer c.reporting.Unlock()
	c.observer.Changed(Change{action, kind, namespace, name, reason})
}

// warnIfForbidden turns a missing right into a warning.
func (c *Client) warnIfForbidden(err error, what string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	c.warnf("%s are not shown: you may not list them", what)
	return nil
}
