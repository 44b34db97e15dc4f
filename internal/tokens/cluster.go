// Package tokens lists, waits for, creates, rotates and revokes the tokens that have a Secret.
package tokens

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

const (
	// pageSize is larger than kubectl's because token Secrets are small.
	pageSize         = 2500
	parallelRequests = 8
)

// Cluster runs one command's operation on the tokens of a cluster. Its reads and writes are retried.
type Cluster struct {
	*kube.Client
	Observer
	Scope  Scope
	DryRun kube.DryRun

	// keys is nil until the cluster's signing keys have been asked for.
	keysLock sync.Mutex
	keys     *token.KeySet
}

// Scope says where to look for tokens.
type Scope struct {
	// Namespace is metav1.NamespaceAll for every namespace.
	Namespace string
	// WithBootstrap adds the bootstrap tokens in kube-system.
	WithBootstrap bool
}

func (s Scope) addsKubeSystem() bool { return s.WithBootstrap && s.Namespace != metav1.NamespaceSystem }

// HasBootstrap reports whether a scope of one namespace covers the bootstrap tokens.
func (s Scope) HasBootstrap() bool { return s.WithBootstrap || s.Namespace == metav1.NamespaceSystem }

// Observer is told what an operation is doing. Calls may overlap, and carry no secret.
type Observer interface {
	// Progressf says what the operation is waiting for or has found.
	Progressf(format string, args ...any)
	// Warnf says what it could not check or had to leave.
	Warnf(format string, args ...any)
	// ObjectChanged reports an object that it made, removed or edited, or would have in a dry run.
	ObjectChanged(Change)
}

// Change is one write to the cluster.
type Change struct {
	Action    Action           `json:"action"`
	Kind      token.ObjectKind `json:"kind"`
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	Reason    string           `json:"reason,omitempty"`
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

// refusedError says that an operation was declined before anything was changed.
type refusedError struct{ error }

// Refusef declines an operation before anything is changed.
func Refusef(format string, args ...any) error { return refusedError{fmt.Errorf(format, args...)} }

// IsRefusal reports whether an error comes from Refusef.
func IsRefusal(err error) bool { return errors.As(err, &refusedError{}) }

// forEachParallel does all the work even if some fails, and reports the first failure and their number.
func forEachParallel[T any](items []T, work func(T) error) error {
	results := lists.MapInParallel(parallelRequests, items, work)
	failures := lists.Filter(results, func(err error) bool { return err != nil })
	if len(failures) > 1 {
		return fmt.Errorf("%w (and %d more failed)", failures[0], len(failures)-1)
	}
	return cmp.Or(failures...)
}

// object is a pointer to an API object.
type object[T any] interface {
	*T
	metav1.Object
	runtime.Object
}

// resource is a typed client, such as Core.Secrets(namespace).
type resource[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (*T, error)
	Create(context.Context, *T, metav1.CreateOptions) (*T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (*T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func get[T any](ctx context.Context, c *Cluster, from resource[T], name string) (*T, error) {
	return kube.Call(ctx, c.Client, from.Get, name)
}

// getIfExists returns nil with any error, and no error if the object does not exist.
func getIfExists[T any](ctx context.Context, c *Cluster, from resource[T], name string) (*T, error) {
	found, err := get(ctx, c, from, name)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return found, nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (c *Cluster) getAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error) {
	return getIfExists(ctx, c, c.Core.ServiceAccounts(namespace), name)
}

// listInto lists all objects of a resource, without the parts of their metadata that can be large.
func listInto[List runtime.Object, T any, P object[T]](
	ctx context.Context, c *Cluster, from kube.Resource[List], into *[]P,
) error {
	listing, err := kube.NewQuery(c.Client, from, kube.Selection{PageSize: pageSize}, func(item P) P {
		kept := P(new(*item))
		kept.SetManagedFields(nil)
		kept.SetAnnotations(nil)
		return kept
	}).List(ctx)
	*into = listing.Items
	return err
}

// ServiceAccounts returns those in a namespace.
func (c *Cluster) ServiceAccounts(ctx context.Context, namespace string) ([]*corev1.ServiceAccount, error) {
	var accounts []*corev1.ServiceAccount
	err := listInto(ctx, c, c.Core.ServiceAccounts(namespace), &accounts)
	return accounts, err
}

func patch[T, Body any](
	ctx context.Context, c *Cluster, in resource[T], name string, how types.PatchType, body Body,
) error {
	encoded, err := json.Marshal(body)
	if err != nil || c.DryRun == kube.DryRunClient {
		return err
	}
	return c.Retry(ctx, func() error {
		_, err := in.Patch(ctx, name, how, encoded, metav1.PatchOptions{DryRun: c.DryRun.Options()})
		return err
	})
}

// deleteIf deletes an object if it still has the UID, and the resource version if one is given. It reports
// whether it is gone. One that is gone already counts: the reply to an earlier attempt may be lost.
func deleteIf[T any](
	ctx context.Context, c *Cluster, in resource[T], name string, uid types.UID, version *string,
) (bool, error) {
	if c.DryRun == kube.DryRunClient {
		return true, nil
	}
	options := metav1.DeleteOptions{DryRun: c.DryRun.Options()}
	options.Preconditions = &metav1.Preconditions{UID: &uid, ResourceVersion: version}
	err := ignoreNotFound(c.Retry(ctx, func() error { return in.Delete(ctx, name, options) }))
	if apierrors.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}

// getPath reads a JSON document that is no object. It returns nil if that is forbidden or missing.
func (c *Cluster) getPath(ctx context.Context, path string) ([]byte, error) {
	body, err := kube.Fetch(ctx, c.Client, func() ([]byte, error) {
		return c.Core.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json, */*").Do(ctx).Raw()
	})
	if isUnavailable(err) {
		return nil, nil
	}
	return body, err
}

func isUnavailable(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

// serverOlderThan compares minor versions. A server that hides its version counts as current.
func (c *Cluster) serverOlderThan(ctx context.Context, minor uint) (bool, error) {
	body, err := c.getPath(ctx, "/version")
	var info version.Info
	_ = json.Unmarshal(body, &info)
	parsed, parseErr := utilversion.ParseGeneric(info.GitVersion)
	return parseErr == nil && parsed.LessThan(utilversion.MajorMinor(1, minor)), err
}

// getSigningKeys returns no keys if they cannot be read. By default only service accounts and
// administrators may read them.
func (c *Cluster) getSigningKeys(ctx context.Context) (token.KeySet, error) {
	c.keysLock.Lock()
	defer c.keysLock.Unlock()
	if c.keys == nil {
		body, err := c.getPath(ctx, "/openid/v1/jwks")
		if err != nil {
			return nil, err
		}
		c.keys = new(token.ParseKeySet(body))
	}
	return *c.keys, nil
}

// serverName returns the server's address without any login in it.
func (c *Cluster) serverName() string {
	if address, _, err := rest.DefaultServerUrlFor(c.Config); err == nil {
		return address.Host
	}
	return "this cluster"
}
