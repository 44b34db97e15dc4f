package tokens

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/cluster-bootstrap/token/jws"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// Form is the shape in which a token is handed over.
type Form int

// The forms of a token.
const (
	// NoForm means that the value is not wanted.
	NoForm Form = iota
	TokenForm
	KubeconfigForm
	JoinCommandForm
	// DocumentForm is the token with all that is known about it.
	DocumentForm
)

func (f Form) fits(t Type, usages []Usage) error {
	switch {
	case f == JoinCommandForm && t != Bootstrap:
		return fmt.Errorf("-o join-command needs a bootstrap token (--type bootstrap); for a %s token use -o token or -o kubeconfig", t)
	case f == JoinCommandForm && !joins(usages):
		return errors.New("-o join-command needs a token with both usages, authentication and signing")
	case f == KubeconfigForm && t == Bootstrap && !slices.Contains(usages, Authentication):
		return errors.New("-o kubeconfig needs a token with the usage authentication")
	}
	return nil
}

// Output says how a token is wanted.
type Output struct {
	Form Form
	// Server replaces the API server's address in a kubeconfig or join command.
	Server string
}

// Credential is a token with what its holder needs in order to use it.
type Credential struct {
	*Token
	// Kubeconfig is set for KubeconfigForm.
	Kubeconfig Value
	// Join is set for JoinCommandForm, and for DocumentForm where a node could join with the token.
	Join *Join
}

// route is the part of a Credential that is known before the token is, and so is checked first.
type route struct {
	Output
	endpoint endpoint
	join     *Join
}

func (s *Service) prepare(output Output) (route, error) {
	r := route{Output: output}
	if output.Form == NoForm || output.Form == TokenForm {
		return r, nil
	}
	var err error
	if r.endpoint, err = newEndpoint(s.client.Config, output.Server); err != nil {
		return route{}, err
	}
	if output.Form != DocumentForm && !strings.HasPrefix(r.endpoint.cluster.Server, "https://") {
		return route{}, fmt.Errorf("clients send no token to %s, which is not https; give the server's own address with --kubeconfig-server", r.endpoint.cluster.Server)
	}
	if r.join, err = r.endpoint.join(); err != nil && output.Form == JoinCommandForm {
		return route{}, err
	}
	return r, nil
}

func (s *Service) complete(ctx context.Context, token *Token, r route) (*Credential, error) {
	credential := &Credential{Token: token}
	if joins(token.Usages) {
		credential.Join = r.join
	}
	var err error
	switch r.Form {
	case KubeconfigForm:
		if r.endpoint.droppedLogin {
			s.warnf("the kubeconfig leaves out the user name and password in the server's or the proxy's URL")
		}
		if r.endpoint.cluster.InsecureSkipTLSVerify {
			s.warnf("the kubeconfig does not verify the server, because the current context does not")
		}
		credential.Kubeconfig, err = r.endpoint.kubeconfig(token)
	case JoinCommandForm:
		err = s.awaitSignature(ctx, token)
	case NoForm, TokenForm, DocumentForm:
	}
	return credential, err
}

// awaitSignature waits until cluster-info is signed with the token, since a node that finds
// a stale signature there gives up at once.
func (s *Service) awaitSignature(ctx context.Context, token *Token) error {
	const subject = "the token's signature in ConfigMap kube-public/" + bootstrapapi.ConfigMapClusterInfo
	following, stop := context.WithCancel(ctx)
	defer stop()
	signed, announced := false, "it could not be read"
	err := kube.NewQuery(s.client, s.client.Core.ConfigMaps(metav1.NamespacePublic),
		kube.Selection{Fields: "metadata.name=" + bootstrapapi.ConfigMapClusterInfo},
		func(info *corev1.ConfigMap) string { return whyUnsigned(info, token) },
	).Follow(following, "", func(update kube.Update[string]) {
		if signed || update.Change == kube.Interrupted {
			return
		}
		missing := "the ConfigMap does not exist; kubeadm makes it, so nodes may not join this cluster by token"
		if len(update.Items) == 1 && update.Change != kube.Removed {
			missing = update.Items[0]
		}
		if signed = missing == ""; signed {
			stop()
		} else if missing != announced {
			announced = missing
			s.progressf("waiting for %s: %s", subject, missing)
		}
	})
	switch {
	case signed:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%w waiting for %s: %s", context.Cause(ctx), subject, announced)
	default:
		return fmt.Errorf("cannot check %s: %w", subject, err)
	}
}

func whyUnsigned(info *corev1.ConfigMap, token *Token) string {
	const hint = "; if that lasts, check that kube-controller-manager runs the bootstrapsigner controller"
	_, secretHalf, _ := strings.Cut(token.Value.Reveal(), ".")
	signature, found := info.Data[bootstrapapi.JWSSignatureKeyPrefix+token.ID]
	switch {
	case !found:
		return "there is none yet" + hint
	case !jws.DetachedTokenIsValid(signature, info.Data[bootstrapapi.KubeConfigKey], token.ID, secretHalf):
		return "the one there is stale" + hint
	default:
		return ""
	}
}
