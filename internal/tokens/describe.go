package tokens

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Description is a token with what it may do, and what depends on it.
type Description struct {
	*token.Token
	Access access.Access
	// Pods, Workloads and PullSecrets are nil where they may not be listed. Workloads have a pod
	// template that uses the Secret.
	Pods, Workloads, PullSecrets []token.ObjectRef
	// Related are the other tokens of its series or chain of rotations, oldest first.
	Related []*token.Token
	Now     time.Time
}

// Describe describes a token, or the current one of a series. It never tries the token.
func (c *Cluster) Describe(ctx context.Context, name token.Name) (*Description, error) {
	tok, err := c.currentToken(ctx, name)
	if err == nil {
		err = c.markNeverUsed(ctx, tok)
	}
	if err != nil {
		return nil, err
	}
	evaluator, err := c.readAccess(ctx, tok.Namespace)
	if err != nil {
		return nil, err
	}
	d := &Description{Token: tok, Access: evaluator.Of(tok), Now: c.Now()}

	self := newTargets(tok)
	err = c.linkPullSecrets(ctx, self)
	if err == nil {
		d.PullSecrets = []token.ObjectRef{}
		for _, pull := range self[0].pullSecrets {
			d.PullSecrets = append(d.PullSecrets, token.SecretKind.Named(pull.Name))
		}
	} else if c.warnIfForbidden(err, "linked pull Secrets") != nil {
		return nil, err
	}

	pods, workloads, err := c.listSecretUsers(ctx, tok.Namespace, true)
	if err != nil {
		return nil, err
	}
	d.Pods, d.Workloads = pods.using(self[0]), workloads.using(self[0])
	_ = c.warnIfForbidden(pods.forbidden, "pods")

	related, err := c.relatedTokens(ctx, tok)
	d.Related = slices.DeleteFunc(related, self.has)
	return d, c.warnIfForbidden(err, "related tokens")
}

// warnIfForbidden turns a missing right into a warning.
func (c *Cluster) warnIfForbidden(err error, what string) error {
	if apierrors.IsForbidden(err) {
		c.Warnf("%s are not shown: you may not list them", what)
	}
	return kube.IgnoreForbidden(err)
}

// readAccess lists each kind of RBAC object once. It reads every namespace, since any may grant a
// token something. Where that is forbidden, it reads the given one.
func (c *Cluster) readAccess(ctx context.Context, namespace string) (*access.Evaluator, error) {
	var group errgroup.Group
	var lock sync.Mutex
	var forbidden []string
	read := func(resource string, list func(namespace string) error) {
		group.Go(func() error {
			err := list(metav1.NamespaceAll)
			if apierrors.IsForbidden(err) {
				lock.Lock()
				forbidden = append(forbidden, resource)
				lock.Unlock()
				if namespace != metav1.NamespaceAll && !strings.HasPrefix(resource, "cluster") {
					err = list(namespace)
				}
			}
			return kube.IgnoreForbidden(err)
		})
	}
	var rbac access.RBAC
	read("roles", func(in string) error { return listInto(ctx, c, c.RBAC.Roles(in), &rbac.Roles) })
	read("rolebindings", func(in string) error { return listInto(ctx, c, c.RBAC.RoleBindings(in), &rbac.RoleBindings) })
	read("clusterroles", func(string) error { return listInto(ctx, c, c.RBAC.ClusterRoles(), &rbac.ClusterRoles) })
	read("clusterrolebindings", func(string) error {
		return listInto(ctx, c, c.RBAC.ClusterRoleBindings(), &rbac.ClusterRoleBindings)
	})
	err := group.Wait()
	evaluator := access.NewEvaluator(rbac)
	if err == nil && evaluator.ReadsSecretsByName() {
		read("secrets", func(in string) error {
			stored := Filter{Types: []token.Type{token.Legacy, token.Bootstrap}, Statuses: []token.Status{token.Valid}}
			listing, err := c.listTokens(ctx, Scope{Namespace: in}, stored)
			if err == nil {
				evaluator.Rate(listing.Tokens)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("cannot work out the tokens' access: %w", err)
	}
	if len(forbidden) > 0 {
		slices.Sort(forbidden)
		evaluator.Problem = "the access may be higher than shown: you may not list " + strings.Join(forbidden, ", ") +
			" in the whole cluster"
	}
	return evaluator, nil
}
