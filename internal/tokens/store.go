package tokens

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// accountIndex holds the service accounts that were read; nil stands for one that does not exist.
type accountIndex struct {
	byName map[types.NamespacedName]*corev1.ServiceAccount
	// complete is set if every account was read, so that a missing key means a missing account.
	complete bool
}

// parseWithAccounts returns the tokens among a few Secrets, oldest first. It reads the service
// account of each, unless that is forbidden.
func (c *Client) parseWithAccounts(ctx context.Context, secrets ...*corev1.Secret) ([]*token.Token, error) {
	accounts := accountIndex{byName: map[types.NamespacedName]*corev1.ServiceAccount{}}
	for _, secret := range secrets {
		owner := namespacedName(secret.Namespace, token.AccountName(secret))
		if _, read := accounts.byName[owner]; read || !token.ValidNames(owner.Name) {
			continue
		}
		account, err := c.getAccount(ctx, owner.Namespace, owner.Name)
		if err == nil {
			accounts.byName[owner] = account
		} else if !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	tokens, err := c.parse(ctx, secrets, accounts)
	slices.SortFunc(tokens, token.CompareAge)
	return tokens, err
}

func (c *Client) parse(ctx context.Context, secrets []*corev1.Secret, accounts accountIndex) ([]*token.Token, error) {
	state := token.ClusterState{Now: c.kube.Now()}
	// Servers before Kubernetes 1.29 ignore this label.
	if slices.ContainsFunc(secrets, func(secret *corev1.Secret) bool { return secret.Labels[token.InvalidSinceLabel] != "" }) {
		var err error
		if state.IgnoresInvalidSince, err = c.serverOlderThan(ctx, 29); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(secrets, func(secret *corev1.Secret) bool { return token.AccountName(secret) != "" }) {
		var err error
		if state.Keys, err = c.getSigningKeys(ctx); err != nil {
			return nil, err
		}
	}
	tokens := make([]*token.Token, 0, len(secrets))
	for _, secret := range secrets {
		state.Account, state.AccountRead = accounts.byName[namespacedName(secret.Namespace, token.AccountName(secret))]
		state.AccountRead = state.AccountRead || accounts.complete
		if tok := token.FromSecret(secret, state); tok != nil {
			tokens = append(tokens, tok)
		}
	}
	return tokens, nil
}

// listInto lists all objects of a resource, without the parts of their metadata that can be large.
func listInto[List runtime.Object, T any, P interface {
	object[T]
	runtime.Object
}](ctx context.Context, c *Client, resource kube.Resource[List], into *[]P) error {
	listing, err := kube.NewQuery(c.kube, resource, kube.Selection{PageSize: pageSize}, func(item P) P {
		kept := P(new(*item))
		kept.SetManagedFields(nil)
		kept.SetAnnotations(nil)
		return kept
	}).List(ctx)
	*into = listing.Items
	return err
}

type getter[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (*T, error)
}

// getIfExists reads one object, and returns nil if it does not exist.
func getIfExists[T any](ctx context.Context, c *Client, resource getter[T], name string) (*T, error) {
	object, err := kube.Fetch(ctx, c.kube, func() (*T, error) { return resource.Get(ctx, name, metav1.GetOptions{}) })
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // Absence is an answer here, unlike a failure to read.
	}
	if err != nil {
		return nil, err
	}
	return object, nil
}

func (c *Client) getSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	return getIfExists(ctx, c, c.kube.Core.Secrets(namespace), name)
}

func (c *Client) getAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error) {
	return getIfExists(ctx, c, c.kube.Core.ServiceAccounts(namespace), name)
}

// getPath reads a JSON document that is no object. It returns nil if that is forbidden or missing.
func (c *Client) getPath(ctx context.Context, path string) ([]byte, error) {
	body, err := kube.Fetch(ctx, c.kube, func() ([]byte, error) {
		return c.kube.Core.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json, */*").Do(ctx).Raw()
	})
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	return body, err
}

// serverOlderThan compares minor versions. A server that hides its version counts as current.
func (c *Client) serverOlderThan(ctx context.Context, minor uint) (bool, error) {
	body, err := c.getPath(ctx, "/version")
	if err != nil {
		return false, err
	}
	var info version.Info
	_ = json.Unmarshal(body, &info)
	parsed, err := utilversion.ParseGeneric(info.GitVersion)
	return err == nil && parsed.LessThan(utilversion.MajorMinor(1, minor)), nil
}

// getSigningKeys returns no keys if they cannot be read. By default only service accounts and
// administrators may read them.
func (c *Client) getSigningKeys(ctx context.Context) (token.KeySet, error) {
	c.keysLock.Lock()
	defer c.keysLock.Unlock()
	if c.keys == nil {
		body, err := c.getPath(ctx, "/openid/v1/jwks")
		if err != nil {
			return token.KeySet{}, err
		}
		c.keys = new(token.ParseKeySet(body))
	}
	return *c.keys, nil
}

func asObject[T any, P object[T]](found P, err error) (metav1.Object, error) {
	if found == nil {
		return nil, err
	}
	return found, err
}

func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

type deleter interface {
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// deleteIf deletes an object if it still meets the preconditions, and reports whether
// it is gone. One that is gone already counts: the reply to an earlier attempt may be lost.
func (c *Client) deleteIf(ctx context.Context, resource deleter, name string, preconditions metav1.Preconditions, dryRun kube.DryRun) (bool, error) {
	if dryRun == kube.DryRunClient {
		return true, nil
	}
	err := c.kube.Retry(ctx, func() error {
		return resource.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &preconditions, DryRun: dryRun.Options()})
	})
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return true, nil
	case apierrors.IsConflict(err):
		return false, nil
	default:
		return false, err
	}
}

func (c *Client) writeRecord(ctx context.Context, tok *token.Token) error {
	text, err := tok.Record.Encode()
	if err != nil {
		return err
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{UID: tok.UID, Annotations: map[string]string{token.RecordAnnotation: text}},
	})
	if err != nil {
		return err
	}
	return c.kube.Retry(ctx, func() error {
		_, err := c.kube.Core.Secrets(tok.Namespace).Patch(ctx, tok.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func namespacedName(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}
