// Package tokens lists, waits for, creates, rotates and revokes the tokens that have a Secret.
package tokens

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Client runs token operations on one cluster. Its reads and writes are retried.
type Client struct {
	kube *kube.Client
	// reporting keeps the calls of parallel work to the observer from overlapping.
	reporting sync.Mutex
	observer  Observer
	// keys is nil until the cluster's signing keys have been asked for.
	keysLock sync.Mutex
	keys     *token.KeySet
}

// NewClient makes a Client. It sends no request.
func NewClient(client *kube.Client, observer Observer) *Client {
	return &Client{kube: client, observer: observer}
}

// Scope says where to look for tokens.
type Scope struct {
	// Namespace is metav1.NamespaceAll for every namespace.
	Namespace string
	// WithBootstrap adds the bootstrap tokens in kube-system.
	WithBootstrap bool
}

func (s Scope) addsKubeSystem() bool {
	return s.WithBootstrap && s.Namespace != metav1.NamespaceSystem && s.Namespace != metav1.NamespaceAll
}

// SpecError says that a request is wrong in itself, whatever the cluster holds.
type SpecError struct{ text string }

func (e *SpecError) Error() string { return e.text }

// RefusedError says that an operation was declined before anything was changed.
type RefusedError struct{ text string }

func (e *RefusedError) Error() string { return e.text }

func refusef(format string, args ...any) error { return &RefusedError{fmt.Sprintf(format, args...)} }

// serverName returns the server's address without any login in it.
func (c *Client) serverName() string {
	if address, _, err := rest.DefaultServerUrlFor(c.kube.Config); err == nil {
		return address.Host
	}
	return "this cluster"
}

// ServiceAccounts returns the names of the service accounts in a namespace.
func (c *Client) ServiceAccounts(ctx context.Context, namespace string) ([]string, error) {
	var accounts []*corev1.ServiceAccount
	err := listInto(ctx, c, c.kube.Core.ServiceAccounts(namespace), &accounts)
	names := make([]string, len(accounts))
	for i, account := range accounts {
		names[i] = account.Name
	}
	return names, err
}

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
