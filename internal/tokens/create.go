package tokens

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Delivery says how a new token reaches its holder.
type Delivery struct {
	Output
	// Check is called by Create and Rotate before anything is made, with the new token's subject and
	// the tokens that a rotation replaces. The subject is empty where it will be a new one.
	Check func(subject string, replaced []*token.Token) error
	// Deliver gets the token once the server has accepted it. If it fails, the token is deleted.
	// In a dry run the token has no value.
	Deliver func(*Credential) error
}

// Create makes a token from a valid spec, checks it against the server and delivers it, or else
// leaves nothing behind.
func (c *Cluster) Create(ctx context.Context, spec Spec, delivery Delivery) error {
	tx := c.begin(spec)
	if err := delivery.Check(tx.userName(), nil); err != nil {
		return err
	}
	unfinished, err := tx.checkSeriesFree(ctx)
	if err == nil {
		_, err = tx.createAndDeliver(ctx, delivery)
	}
	if err != nil {
		return err
	}
	for _, tok := range unfinished {
		// With the resource version, so that one which another job has just finished stays.
		_, err := deleteIf(ctx, c, c.Core.Secrets(tok.Namespace), tok.Name, tok.UID, &tok.ResourceVersion)
		if err != nil {
			c.Warnf("secret/%s, left by an unfinished create, could not be deleted: %v", tok.Name, err)
		}
	}
	return nil
}

func (c *Cluster) begin(spec Spec) *transaction {
	spec.Namespace = cmp.Or(spec.Namespace, c.Scope.Namespace)
	return &transaction{Cluster: c, Spec: spec.withDefaults()}
}

// checkSeriesFree refuses a series that is in use. It sets the generation, and returns the Secrets
// that killed runs have left in the series.
func (tx *transaction) checkSeriesFree(ctx context.Context) (unfinished []*token.Token, err error) {
	series, namespace := tx.Series, tx.Namespace
	if series == "" {
		return nil, nil
	}
	res, err := tx.resolve(ctx, Scope{Namespace: namespace}, token.Name{Text: series})
	if err != nil {
		return nil, err
	}
	if res.namespaceErr != nil {
		return nil, fmt.Errorf("--name needs the right to list Secrets in namespace %s, to check that %q is free: %w",
			namespace, series, res.namespaceErr)
	}
	for _, tok := range res.tokens {
		tx.generation = max(tx.generation, tok.Record.Generation+1)
		switch {
		case tok.Series != series:
			return nil, Refusef("the name %q is taken by the token secret/%s; choose another --name", series, tok.Name)
		case tok.Status == token.Valid:
			return nil, Refusef("series %q already has the token secret/%s; "+
				"replace it with `kubectl ops tokens rotate %[1]s -n %[3]s`", series, tok.Name, namespace)
		case tok.Status == token.Pending:
			unfinished = append(unfinished, tok)
		}
	}
	return unfinished, nil
}

// createAndDeliver is the part of create, rotate and exec that is rolled back as a whole.
func (tx *transaction) createAndDeliver(ctx context.Context, delivery Delivery) (*Credential, error) {
	credential, err := tx.newCredential(ctx, delivery.Output, tx.Namespace)
	if err == nil {
		err = tx.checkRolesExist(ctx)
	}
	if err == nil {
		err = cmp.Or(tx.createToken(ctx, credential), context.Cause(ctx))
	}
	if err == nil {
		err = delivery.Deliver(credential)
	}
	if err != nil {
		return nil, tx.rollBack(ctx, err)
	}
	tx.ObjectChanged(Change{Created, token.SecretKind, credential.Namespace, credential.Name, ""})
	return credential, nil
}

// createToken makes the token and its roles, and completes the credential with it.
func (tx *transaction) createToken(ctx context.Context, credential *Credential) error {
	secret, err := tx.createSecret(ctx)
	if err != nil {
		return err
	}
	tok := token.FromSecret(secret, token.ClusterState{Now: tx.Now()})
	if len(tx.Roles) > 0 {
		account := &corev1.ServiceAccount{ObjectMeta: ownedBy(tok, tok.Name)}
		_, err = createNew(ctx, tx, token.ServiceAccountKind, tx.Core.ServiceAccounts(tx.Namespace), account)
	}
	switch {
	case err != nil:
	case tx.DryRun.Active():
		// No TokenRequest: the server issues a working token even in a dry run.
		tok.Value, tok.Status, tok.Reason = token.Value{}, token.Pending, "this is a dry run"
		*credential = Credential{Token: tok}
		return tx.bindRoles(ctx, tok)
	case tx.Type == token.Bound:
		err = tx.requestToken(ctx, tok)
	case tx.Type == token.Legacy:
		tok, err = tx.waitUntilFilled(ctx, secret)
	}
	if err != nil {
		return err
	}
	if tok.Status != token.Valid {
		return fmt.Errorf("the new secret/%s is %s: %s", tok.Name, tok.Status, tok.Reason)
	}
	err = tx.waitUntilAccepted(ctx, tok, credential.output)
	if err == nil && tx.predecessor != nil {
		err = tx.shareOwnership(ctx, tok)
	}
	if err == nil {
		err = tx.bindRoles(ctx, tok)
	}
	if err != nil {
		return err
	}
	return tx.complete(ctx, credential, tok)
}

// Exec makes a bound token from a valid spec, calls run, and revokes the token when run returns. It delivers
// the token before that, and again after each renewal. The error is that of run, if run was called.
func (c *Cluster) Exec(ctx context.Context, spec Spec, delivery Delivery, run func() error) error {
	tx := c.begin(spec)
	delivery.anyAudience = len(spec.Audiences) > 0
	credential, err := tx.createAndDeliver(ctx, delivery)
	if err != nil {
		return err
	}

	renewing, stop := context.WithCancel(ctx)
	var renewal sync.WaitGroup
	renewal.Go(func() { tx.keepRenewing(renewing, credential, delivery) })
	err = run()
	stop()
	renewal.Wait()

	// The Secret goes first. Deleting the RoleBindings here, and not leaving them to the garbage
	// collector, ends the token's rights while the server's cache still accepts it.
	if left := tx.deleteAll(ctx); left != "" {
		c.Warnf("the token works until %s, because it could not be revoked; run %s",
			token.FormatTime(credential.Expires), left)
	}
	return err
}

// renewalPause follows a renewal that failed. It is also the longest that a renewal waits before
// it looks at the clock again, since a timer stands still while a laptop sleeps.
const renewalPause = 10 * time.Second

// keepRenewing replaces the token whenever half of its life is over, until ctx ends.
func (tx *transaction) keepRenewing(ctx context.Context, credential *Credential, delivery Delivery) {
	expires, failing := credential.Expires, false
	untilDue := func() time.Duration { return expires.Sub(tx.Now()) - credential.Record.TTL()/2 }
	for {
		pause := min(max(untilDue(), time.Second), renewalPause)
		if failing {
			pause = renewalPause
		}
		if kube.Sleep(ctx, pause) != nil {
			return
		}
		if untilDue() > 0 {
			continue
		}
		err := tx.requestToken(ctx, credential.Token)
		if err == nil {
			err = delivery.Deliver(credential)
		}
		switch {
		case ctx.Err() != nil:
			return
		case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
			tx.Warnf("the token was revoked while the command was running: %v", err)
			return
		case err == nil:
			expires = credential.Expires
		case !failing:
			tx.Warnf("the token expires at %s unless a later try renews it: %v", token.FormatTime(expires), err)
		}
		failing = err != nil
	}
}
