package tokens

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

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
		system, misplaced := secretQuery{namespace: metav1.NamespaceSystem, name: n.Text}, secretQuery{namespace: scope.Namespace, name: n.Text}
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
		queries = append(queries, secretQuery{namespace: metav1.NamespaceSystem, name: bootstraputil.BootstrapTokenSecretName(n.Text)})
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
			if results[i].Listing, err = c.secrets(q).List(ctx); apierrors.IsForbidden(err) {
				results[i].forbidden, err = err, nil
			}
			return err
		})
	}
	return results, group.Wait()
}
