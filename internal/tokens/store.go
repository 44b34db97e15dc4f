package tokens

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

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
	if slices.ContainsFunc(secrets, func(secret *corev1.Secret) bool {
		return secret.Labels[token.InvalidSinceLabel] != ""
	}) {
		var err error
		state.IgnoresInvalidSince, err = c.serverOlderThan(ctx, 29)
		if err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(secrets, func(secret *corev1.Secret) bool { return token.AccountName(secret) != "" }) {
		var err error
		state.Keys, err = c.getSigningKeys(ctx)
		if err != nil {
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
func (c *Client) deleteIf(
	ctx context.Context, resource deleter, name string, preconditions metav1.Preconditions, dryRun kube.DryRun,
) (bool, error) {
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
		_, err := c.kube.Core.Secrets(tok.Namespace).Patch(ctx, tok.Name, types.MergePatchType, patch,
			metav1.PatchOptions{})
		return err
	})
}

func namespacedName(namespace, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// secretQuery is a set of Secrets that one request can select: one by name, or several by type and labels.
type secretQuery struct {
	namespace  string
	name       string
	secretType corev1.SecretType
	labels     string
}

func seriesQuery(namespace, series string) secretQuery {
	return secretQuery{namespace: namespace, labels: token.SeriesLabel + "=" + series}
}

// nameQueries returns a query for each thing that the name can mean, the literal one first.
func nameQueries(n token.Name, scope Scope) []secretQuery {
	if token.BootstrapID(n.Text) != "" && scope.Namespace != metav1.NamespaceSystem {
		system, misplaced := secretQuery{
			namespace: metav1.NamespaceSystem, name: n.Text,
		}, secretQuery{namespace: scope.Namespace, name: n.Text}
		if scope.WithBootstrap {
			return []secretQuery{system, misplaced}
		}
		return []secretQuery{misplaced, system}
	}
	queries := []secretQuery{{namespace: scope.Namespace, name: n.Text}}
	if n.SecretOnly {
		return queries
	}
	if bootstraputil.IsValidBootstrapTokenID(n.Text) {
		queries = append(queries, secretQuery{
			namespace: metav1.NamespaceSystem, name: bootstraputil.BootstrapTokenSecretName(n.Text),
		})
	}
	if n.ExcludeSeries || len(validation.IsValidLabelValue(n.Text)) > 0 {
		return queries
	}
	queries = append(queries, seriesQuery(scope.Namespace, n.Text))
	if scope.addsKubeSystem() {
		system := seriesQuery(metav1.NamespaceSystem, n.Text)
		system.secretType = token.Bootstrap.SecretType()
		queries = append(queries, system)
	}
	return queries
}

func (q secretQuery) String() string {
	if q.name != "" {
		return fmt.Sprintf("secret/%s in namespace %s", q.name, q.namespace)
	}
	return fmt.Sprintf("the tokens labelled %s in namespace %s", q.labels, q.namespace)
}

func (c *Client) secrets(q secretQuery) kube.Query[*corev1.Secret] {
	secrets := c.kube.Core.Secrets(q.namespace)
	selection := kube.Selection{Labels: q.labels, PageSize: pageSize}
	switch {
	case q.name != "":
		// RBAC's resourceNames allow a list or watch only with this selector.
		selection.Fields = fields.OneTermEqualSelector("metadata.name", q.name).String()
		secrets = namedSecret{secrets, q.name}
	case q.secretType != "":
		selection.Fields = fields.OneTermEqualSelector("type", string(q.secretType)).String()
	}
	return kube.NewQuery(c.kube, secrets, selection, func(secret *corev1.Secret) *corev1.Secret {
		kept := *secret
		kept.ManagedFields = nil
		if q.name == "" {
			// Every legacy Secret repeats the cluster's CA.
			delete(kept.Data, corev1.ServiceAccountRootCAKey)
		}
		return &kept
	})
}

// namedSecret lets a role that may only get one Secret list it, and so poll it.
type namedSecret struct {
	corev1client.SecretInterface
	name string
}

func (n namedSecret) List(ctx context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	list, err := n.SecretInterface.List(ctx, options)
	if !apierrors.IsForbidden(err) {
		return list, err
	}
	secret, err := n.Get(ctx, n.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return &corev1.SecretList{}, nil
	case err != nil:
		return nil, err
	}
	return &corev1.SecretList{Items: []corev1.Secret{*secret}}, nil
}

// queryResult is the answer to one secretQuery.
type queryResult struct {
	secretQuery
	kube.Listing[*corev1.Secret]
	// forbidden is the server's answer if the query is not allowed.
	forbidden error
}

func (c *Client) listEach(ctx context.Context, queries []secretQuery) ([]queryResult, error) {
	results := make([]queryResult, len(queries))
	group, ctx := errgroup.WithContext(ctx)
	for i, q := range queries {
		group.Go(func() (err error) {
			results[i].secretQuery = q
			results[i].Listing, err = c.secrets(q).List(ctx)
			if apierrors.IsForbidden(err) {
				results[i].forbidden, err = err, nil
			}
			return err
		})
	}
	return results, group.Wait()
}
