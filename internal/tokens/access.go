package tokens

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// accessReader gives the access of tokens, from one list of each kind of RBAC object.
type accessReader struct {
	evaluator *access.Evaluator
	// forbidden names the kinds that could not be listed in the whole cluster.
	forbidden []string
}

// newAccessReader reads every namespace, since any may grant a token something. Where that is
// forbidden, it reads the given one.
func (c *Client) newAccessReader(ctx context.Context, namespace string) (*accessReader, error) {
	r := &accessReader{}
	var lock sync.Mutex
	read := func(resource string, list func(namespace string) error) func() error {
		return func() error {
			err := list(metav1.NamespaceAll)
			if apierrors.IsForbidden(err) {
				lock.Lock()
				r.forbidden = append(r.forbidden, resource)
				lock.Unlock()
				if namespace != metav1.NamespaceAll && !strings.HasPrefix(resource, "cluster") {
					err = list(namespace)
				}
			}
			return ignoreForbidden(err)
		}
	}
	var rbac access.RBAC
	client := c.kube.RBAC
	var group errgroup.Group
	group.Go(read("clusterroles", func(string) error {
		return listInto(ctx, c, client.ClusterRoles(), &rbac.ClusterRoles)
	}))
	group.Go(read("clusterrolebindings", func(string) error {
		return listInto(ctx, c, client.ClusterRoleBindings(), &rbac.ClusterRoleBindings)
	}))
	group.Go(read("roles", func(in string) error { return listInto(ctx, c, client.Roles(in), &rbac.Roles) }))
	group.Go(read("rolebindings", func(in string) error {
		return listInto(ctx, c, client.RoleBindings(in), &rbac.RoleBindings)
	}))
	err := group.Wait()
	r.evaluator = access.NewEvaluator(rbac)
	if err == nil && r.evaluator.ReadsSecretsByName() {
		err = read("secrets", func(in string) error {
			stored := Filter{Types: []token.Type{token.Legacy, token.Bootstrap}, Statuses: []token.Status{token.Valid}}
			listing, err := c.listTokens(ctx, Scope{Namespace: in}, stored, false)
			if err == nil {
				r.evaluator.AddTokens(listing.Tokens)
			}
			return err
		})()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot work out the tokens' access: %w", err)
	}
	slices.Sort(r.forbidden)
	return r, nil
}

// problem says what could not be read, or is "".
func (r *accessReader) problem() string {
	if len(r.forbidden) == 0 {
		return ""
	}
	return "the access may be higher than shown: you may not list " + strings.Join(r.forbidden, ", ") +
		" in the whole cluster"
}

// of returns what a token's subject may do, whatever the token's status.
func (r *accessReader) of(tok *token.Token) access.Access {
	if !tok.Authenticates() || tok.Subject == "" {
		return access.Access{Level: access.None, Reason: "it cannot authenticate"}
	}
	result := r.evaluator.Evaluate(tok.Subject, tok.SubjectGroups())
	result.Incomplete = len(r.forbidden) > 0
	if result.Incomplete && result.Level == access.None {
		result.Reason = r.problem()
	}
	return result
}
