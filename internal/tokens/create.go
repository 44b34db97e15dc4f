package tokens

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Delivery says how a new token reaches its holder.
type Delivery struct {
	Output Output
	DryRun kube.DryRun
	// Check, if set, is called before anything is made, with the new token's subject and the tokens
	// that a rotation replaces. The subject is empty where it will be a new one.
	Check func(subject string, replaced token.List) error
	// Deliver gets the token once the server has accepted it. If it fails, the token is deleted.
	// In a dry run the token has no value.
	Deliver func(*Credential) error
}

func (d Delivery) check(subject string, replaced token.List) error {
	if d.Check == nil {
		return nil
	}
	return d.Check(subject, replaced)
}

// Create makes a token, checks it against the server and delivers it, or else leaves nothing behind.
func (c *Client) Create(ctx context.Context, spec Spec, delivery Delivery) error {
	if err := spec.Validate(delivery.Output); err != nil {
		return err
	}
	spec = spec.withDefaults()
	if err := delivery.check(spec.subject(), nil); err != nil {
		return err
	}
	unfinished, err := c.checkSeriesFree(ctx, &spec)
	if err != nil {
		return err
	}
	if _, err := (&transaction{Client: c}).createAndDeliver(ctx, spec, delivery); err != nil {
		return err
	}
	for _, tok := range unfinished {
		// With the resource version, so that one which another job has just finished stays.
		preconditions := metav1.Preconditions{UID: &tok.UID, ResourceVersion: &tok.ResourceVersion}
		_, err := c.deleteIf(ctx, c.kube.Core.Secrets(tok.Namespace), tok.Name, preconditions, delivery.DryRun)
		if err != nil {
			c.warnf("secret/%s, left by an unfinished create, could not be deleted: %v", tok.Name, err)
		}
	}
	return nil
}

// checkSeriesFree refuses a series that is in use. It sets the spec's generation, and returns
// the Secrets that killed runs have left in the series.
func (c *Client) checkSeriesFree(ctx context.Context, spec *Spec) (unfinished []*token.Token, err error) {
	if spec.Series == "" {
		return nil, nil
	}
	res, err := c.resolve(ctx, Scope{Namespace: spec.Namespace}, token.Name{Text: spec.Series})
	if err != nil {
		return nil, err
	}
	if err := res.forbiddenInNamespace(); err != nil {
		return nil, fmt.Errorf("--name needs the right to list Secrets in namespace %s, to check that %q is free: %w",
			spec.Namespace, spec.Series, err)
	}
	for _, tok := range res.tokens {
		spec.generation = max(spec.generation, tok.Record.Generation+1)
		switch {
		case tok.Series != spec.Series:
			return nil, refusef("the name %q is taken by the token secret/%s; choose another --name",
				spec.Series, tok.Name)
		case tok.Status == token.Valid:
			return nil, refusef("series %q already has the token secret/%s; "+
				"replace it with `kubectl ops tokens rotate %s -n %s`",
				spec.Series, tok.Name, spec.Series, spec.Namespace)
		case tok.Status == token.Pending:
			unfinished = append(unfinished, tok)
		}
	}
	return unfinished, nil
}

// createAndDeliver is the part of create, rotate and exec that is rolled back as a whole.
func (tx *transaction) createAndDeliver(ctx context.Context, spec Spec, delivery Delivery) (*Credential, error) {
	tx.dryRun, spec = delivery.DryRun, spec.withDefaults()
	builder, err := tx.newCredentialBuilder(ctx, delivery.Output, spec.Namespace)
	if err == nil {
		err = tx.checkRolesExist(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	credential, err := tx.createCredential(ctx, spec, builder)
	err = cmp.Or(err, context.Cause(ctx))
	if err == nil {
		err = delivery.Deliver(credential)
	}
	if err != nil {
		return nil, tx.rollBack(ctx, err)
	}
	return credential, nil
}

func (tx *transaction) createCredential(
	ctx context.Context, spec Spec, builder *credentialBuilder,
) (*Credential, error) {
	secret, err := tx.createSecret(ctx, spec)
	if err == nil && len(spec.Roles) > 0 {
		err = tx.createTemporaryAccount(ctx, secret)
	}
	if err != nil {
		return nil, err
	}
	if tx.dryRun.Active() {
		// No TokenRequest: the server issues a working token even in a dry run.
		tok := token.FromSecret(secret, token.ClusterState{Now: tx.kube.Now()})
		tok.Value, tok.Status, tok.Reason = token.Value{}, token.Pending, "this is a dry run"
		return &Credential{Token: tok}, tx.bindRoles(ctx, spec.Roles, secret, tok)
	}
	tok, err := tx.issue(ctx, spec, secret)
	if err != nil {
		return nil, err
	}
	if tok.Status != token.Valid {
		return nil, fmt.Errorf("the new secret/%s is %s: %s", tok.Name, tok.Status, tok.Reason)
	}
	if err := builder.verify(ctx, tok); err != nil {
		return nil, err
	}
	if spec.predecessor != nil {
		err = tx.shareOwnership(ctx, secret, spec.predecessor)
	} else {
		err = tx.bindRoles(ctx, spec.Roles, secret, tok)
	}
	if err != nil {
		return nil, err
	}
	return builder.build(ctx, tok)
}

func (tx *transaction) createSecret(ctx context.Context, spec Spec) (*corev1.Secret, error) {
	wanted := &corev1.Secret{Type: spec.Type.SecretType(), ObjectMeta: metav1.ObjectMeta{
		Namespace: spec.Namespace, Name: randomName(spec), Labels: labels.Merge(spec.Labels,
			nil), Annotations: map[string]string{},
	}}
	record := token.Record{
		Generation: spec.generation, TTLSeconds: max(int64(spec.TTL/time.Second), 0), Description: spec.Description,
	}
	old := spec.predecessor
	if old != nil {
		record.Replaces = old.UID
		record.OwnsAccount, record.RoleBindings = old.Record.OwnsAccount, old.Record.RoleBindings
	}
	if spec.Series != "" {
		wanted.Labels[token.SeriesLabel] = spec.Series
	}
	if old != nil && (old.Series == "" || old.Labels[token.OriginLabel] != "") {
		wanted.Labels[token.OriginLabel] = old.Origin()
	}
	err := tx.fillSecret(ctx, spec, wanted, &record)
	if err == nil {
		wanted.Annotations[token.RecordAnnotation], err = record.Encode()
	}
	if err != nil {
		return nil, err
	}
	wanted.CreationTimestamp = metav1.NewTime(tx.kube.Now()) // for a dry run; the server sets its own

	secret, err := createNew(ctx, tx, token.SecretKind, tx.kube.Core.Secrets(spec.Namespace), wanted)
	switch {
	case err != nil:
		return nil, redactError(err, wanted.Data[bootstrapapi.BootstrapTokenSecretKey])
	case secret.Type != wanted.Type:
		return nil, fmt.Errorf("the server changed the type of secret/%s to %s", secret.Name, secret.Type)
	}
	return secret, nil
}

// randomName is chosen here, not by generateName, so that a create can be repeated safely. A
// name must never come back: a legacy Secret of the same name gets the very same token.
func randomName(spec Spec) string {
	const maxPrefix, randomLength = 54, 8
	prefix := cmp.Or(spec.Series, cmp.Or(spec.ServiceAccount, "kubectl-ops")+"-token")
	return strings.TrimRight(prefix[:min(len(prefix), maxPrefix)], "-.") + "-" + rand.String(randomLength)
}

// redactError hides a secret in an error, since an admission webhook may quote the object it refuses.
func redactError(err error, secret []byte) error {
	if len(secret) == 0 {
		return err
	}
	encoded := base64.RawStdEncoding.EncodeToString(secret)
	text := strings.NewReplacer(string(secret), token.Redacted, encoded, token.Redacted).Replace(err.Error())
	if text != err.Error() {
		return errors.New(text)
	}
	return err
}
