package tokens

import (
	"context"
	"slices"
	"time"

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
func (c *Client) Describe(ctx context.Context, scope Scope, name token.Name) (*Description, error) {
	res, err := c.resolveToken(ctx, scope, name)
	if err != nil {
		return nil, err
	}
	if err := res.notFound(); err != nil {
		return nil, err
	}
	d := &Description{Token: token.Current(res.tokens), Now: c.kube.Now()}
	if err := c.markNeverUsed(ctx, d.Token); err != nil {
		return nil, err
	}
	reader, err := c.newAccessReader(ctx, d.Namespace)
	if err != nil {
		return nil, err
	}
	d.Access = reader.of(d.Token)
	if err := d.findDependents(ctx, c); err != nil {
		return nil, err
	}
	related, err := c.relatedTokens(ctx, d.Token)
	d.Related = slices.DeleteFunc(related, func(tok *token.Token) bool { return tok.UID == d.UID })
	return d, c.warnIfForbidden(err, "related tokens")
}

func (d *Description) findDependents(ctx context.Context, c *Client) error {
	t := newDeletionTarget(d.Token)
	if err := c.linkPullSecrets(ctx, []*deletionTarget{t}); err == nil {
		d.PullSecrets = []token.ObjectRef{}
		for _, pull := range t.pullSecrets {
			d.PullSecrets = append(d.PullSecrets, token.ObjectRef{Kind: token.SecretKind, Name: pull.name})
		}
	} else if err := c.warnIfForbidden(err, "linked pull Secrets"); err != nil {
		return err
	}

	users, err := c.listSecretUsers(ctx, d.Namespace, true)
	if err != nil {
		return err
	}
	if users.podsErr == nil {
		d.Pods = usersOf(t, users.pods)
	}
	if workloads := usersOf(t, users.workloads); users.workloadsErr == nil || len(workloads) > 0 {
		d.Workloads = workloads
	}
	return c.warnIfForbidden(users.podsErr, "pods")
}
