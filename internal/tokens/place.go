package tokens

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// place is a set of Secrets that one request can select: one by name, or several by type and labels.
type place struct {
	namespace  string
	name       string
	secretType corev1.SecretType
	labels     string
}

func seriesPlace(namespace, series string) place {
	return place{namespace: namespace, labels: seriesLabel + "=" + series}
}

// places returns everything that the name can mean, the plain meaning first.
func (n Name) places(scope Scope) []place {
	if bootstrapID(n.text) != "" && scope.Namespace != metav1.NamespaceSystem {
		system, misplaced := place{namespace: metav1.NamespaceSystem, name: n.text}, place{namespace: scope.Namespace, name: n.text}
		if scope.WithBootstrap {
			return []place{system, misplaced}
		}
		return []place{misplaced, system}
	}
	places := []place{{namespace: scope.Namespace, name: n.text}}
	if n.secretOnly {
		return places
	}
	if bootstraputil.IsValidBootstrapTokenID(n.text) {
		places = append(places, place{namespace: metav1.NamespaceSystem, name: bootstraputil.BootstrapTokenSecretName(n.text)})
	}
	if n.noSeries || len(validation.IsValidLabelValue(n.text)) > 0 {
		return places
	}
	places = append(places, seriesPlace(scope.Namespace, n.text))
	if scope.addsKubeSystem() {
		system := seriesPlace(metav1.NamespaceSystem, n.text)
		system.secretType = Bootstrap.secretType()
		places = append(places, system)
	}
	return places
}

func (p place) String() string {
	if p.name != "" {
		return fmt.Sprintf("secret/%s in namespace %s", p.name, p.namespace)
	}
	return fmt.Sprintf("the tokens labelled %s in namespace %s", p.labels, p.namespace)
}

func (s *Service) query(p place) kube.Query[*corev1.Secret] {
	secrets := s.client.Core.Secrets(p.namespace)
	selection := kube.Selection{Labels: p.labels, PageSize: pageSize}
	switch {
	case p.name != "":
		// RBAC's resourceNames allow a list or watch only with this selector.
		selection.Fields = fields.OneTermEqualSelector("metadata.name", p.name).String()
		secrets = namedSecret{secrets, p.name}
	case p.secretType != "":
		selection.Fields = fields.OneTermEqualSelector("type", string(p.secretType)).String()
	}
	return kube.NewQuery(s.client, secrets, selection, func(secret *corev1.Secret) *corev1.Secret {
		kept := *secret
		kept.ManagedFields = nil
		if p.name == "" {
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
