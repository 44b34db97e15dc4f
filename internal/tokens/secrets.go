package tokens

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// secretQuery is a set of Secrets that one request can select: one by name, or several by type and labels.
type secretQuery struct {
	namespace, name, labels string
	secretType              corev1.SecretType
}

func byName(namespace, name string) secretQuery { return secretQuery{namespace: namespace, name: name} }

func byType(namespace string, secretType corev1.SecretType) secretQuery {
	return secretQuery{namespace: namespace, secretType: secretType}
}

func bySeries(namespace, series string) secretQuery {
	return secretQuery{namespace: namespace, labels: token.SeriesLabel + "=" + series}
}

func (q secretQuery) String() string {
	if q.name != "" {
		return fmt.Sprintf("secret/%s in namespace %s", q.name, q.namespace)
	}
	return fmt.Sprintf("the tokens labelled %s in namespace %s", q.labels, q.namespace)
}

func (c *Cluster) secrets(q secretQuery) kube.Query[*corev1.Secret] {
	secrets := c.Core.Secrets(q.namespace)
	selection := kube.Selection{Labels: q.labels, PageSize: pageSize}
	if q.name != "" {
		// RBAC's resourceNames allow a list or watch only with this selector.
		selection.Fields = "metadata.name=" + q.name
		secrets = namedSecret{secrets, q.name}
	} else if q.secretType != "" {
		selection.Fields = "type=" + string(q.secretType)
	}
	return kube.NewQuery(c.Client, secrets, selection, func(secret *corev1.Secret) *corev1.Secret {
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
	if err != nil {
		return &corev1.SecretList{}, ignoreNotFound(err)
	}
	return &corev1.SecretList{Items: []corev1.Secret{*secret}}, nil
}

// secretListing is the answer to one secretQuery.
type secretListing struct {
	secretQuery
	kube.Listing[*corev1.Secret]
	// forbidden is the server's answer if the query is not allowed.
	forbidden error
}

func (c *Cluster) listEach(ctx context.Context, queries []secretQuery) ([]secretListing, error) {
	results := make([]secretListing, len(queries))
	group, ctx := errgroup.WithContext(ctx)
	for i, q := range queries {
		group.Go(func() error {
			listing, err := c.secrets(q).List(ctx)
			results[i] = secretListing{q, listing, err}
			return kube.IgnoreForbidden(err)
		})
	}
	return results, group.Wait()
}

// parseWithAccounts returns the tokens among a few Secrets, oldest first. It reads the service
// account of each, unless that is forbidden.
func (c *Cluster) parseWithAccounts(ctx context.Context, secrets ...*corev1.Secret) ([]*token.Token, error) {
	state := token.ClusterState{Accounts: token.Accounts{}}
	for _, secret := range secrets {
		if err := c.readAccount(ctx, state, secret.Namespace, token.AccountName(secret)); err != nil {
			return nil, err
		}
	}
	tokens, err := c.parse(ctx, secrets, state)
	slices.SortFunc(tokens, token.CompareAge)
	return tokens, err
}

// readAccount adds a service account to the state, unless reading it is forbidden.
func (c *Cluster) readAccount(ctx context.Context, state token.ClusterState, namespace, name string) error {
	if _, read := state.Account(namespace, name); read || !token.ValidNames(name) {
		return nil
	}
	account, err := c.getAccount(ctx, namespace, name)
	if err == nil {
		state.Accounts[token.NamespacedName(namespace, name)] = account
	}
	return kube.IgnoreForbidden(err)
}

// parse returns the tokens among the Secrets. It reads what the state needs besides service accounts.
func (c *Cluster) parse(
	ctx context.Context, secrets []*corev1.Secret, state token.ClusterState,
) (tokens []*token.Token, err error) {
	state.Now = c.Now()
	// Servers before Kubernetes 1.29 ignore this label.
	if slices.ContainsFunc(secrets, func(s *corev1.Secret) bool { return s.Labels[token.InvalidSinceLabel] != "" }) {
		state.IgnoresInvalidSince, err = c.serverOlderThan(ctx, 29)
	}
	if err == nil && slices.ContainsFunc(secrets, namesAccount) {
		state.Keys, err = c.getSigningKeys(ctx)
	}
	if err != nil {
		return nil, err
	}
	for _, secret := range secrets {
		if tok := token.FromSecret(secret, state); tok != nil {
			tokens = append(tokens, tok)
		}
	}
	return tokens, nil
}

func namesAccount(secret *corev1.Secret) bool { return token.AccountName(secret) != "" }

func (c *Cluster) writeRecord(ctx context.Context, tok *token.Token) error {
	var changed metav1.PartialObjectMetadata
	changed.UID = tok.UID
	tok.Record.AddTo(&changed.ObjectMeta)
	return patch(ctx, c, c.Core.Secrets(tok.Namespace), tok.Name, types.MergePatchType, changed)
}
