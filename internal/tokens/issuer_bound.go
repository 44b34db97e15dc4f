package tokens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

const (
	// The TokenRequest API refuses a lifetime outside these.
	minBoundTTL = 10 * time.Minute
	maxBoundTTL = (1 << 32) * time.Second

	signingKeyHint = "check that kube-apiserver's --service-account-key-file has the key that signed it"
)

// boundIssuer makes TokenRequest tokens that are bound to an empty Secret.
type boundIssuer struct{}

func (boundIssuer) withDefaults(s Spec) Spec {
	s.TTL, s.Roles = cmp.Or(s.TTL, time.Hour), slices.Clone(s.Roles)
	for i, role := range s.Roles {
		s.Roles[i].Namespace = cmp.Or(role.Namespace, s.Namespace)
	}
	return s
}

func (boundIssuer) validate(s Spec) error {
	switch {
	case slices.Contains(s.Audiences, ""):
		return errors.New("--audience must not be empty; leave it out for the API server's own")
	case len(s.Roles) > 0 && (s.ServiceAccount != "" || s.CreateAccount):
		return errors.New("--role and --clusterrole would give the roles to all tokens and pods of a named " +
			"service account; leave it out for a temporary one, or use `kubectl create rolebinding`")
	case s.TTL == Never:
		return errors.New("a bound token must expire; give a long --ttl such as 365d, or use --type legacy")
	case s.TTL < minBoundTTL:
		return errors.New("--ttl must be at least 10m, the shortest that the server issues; revoke the token to end it sooner")
	case s.TTL > maxBoundTTL:
		return errors.New("--ttl is longer than the server issues; use --type legacy for a token that never expires")
	case s.MinTTL > s.TTL:
		return fmt.Errorf("--min-ttl %s is longer than the TTL of %s", s.MinTTL, s.TTL)
	}
	return s.requireAccount()
}

func (boundIssuer) validateUnset(s Spec) error {
	switch {
	case s.Audiences != nil:
		return fmt.Errorf("--audience needs --type bound; a %s token is for the API server alone", s.Type)
	case s.Roles != nil:
		return fmt.Errorf("--role and --clusterrole need --type bound; for a %s token, bind the role with `kubectl create rolebinding`", s.Type)
	case s.MinTTL != 0:
		return fmt.Errorf("--min-ttl is only for bound tokens; the server never shortens a %s token", s.Type)
	}
	return nil
}

func (boundIssuer) inherit(s Spec, predecessor *token.Token) Spec {
	s.Audiences = predecessor.Audiences
	return s
}

func (boundIssuer) rejectionHint() string { return signingKeyHint }

func (boundIssuer) fillSecret(ctx context.Context, tx *transaction, s Spec, secret *corev1.Secret, record *token.Record) (err error) {
	record.Audiences = s.Audiences
	for i, role := range s.Roles {
		name := fmt.Sprintf("%s-%d", secret.Name, i+1)
		if role.Namespace != s.Namespace {
			name = role.Namespace + "/" + name
		}
		record.RoleBindings = append(record.RoleBindings, name)
	}
	if len(s.Roles) > 0 {
		record.Account.Name, record.OwnsAccount = secret.Name, true
		return nil
	}
	record.Account, err = tx.ensureAccount(ctx, s)
	return err
}

func (boundIssuer) issue(ctx context.Context, c *Client, s Spec, secret *corev1.Secret) (*token.Token, error) {
	tok := token.FromSecret(secret, token.ClusterState{Now: c.kube.Now()})
	return tok, requestToken(ctx, c, tok, s)
}

// requestToken has a token issued for a bound Secret, and records its expiry there.
// Repeating the request is harmless: a token whose reply was lost dies with the same Secret.
func requestToken(ctx context.Context, c *Client, tok *token.Token, spec Spec) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:         spec.Audiences,
		ExpirationSeconds: &tok.Record.TTLSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: string(token.SecretKind), Name: tok.Name, UID: tok.UID},
	}}
	issued, err := kube.Fetch(ctx, c.kube, func() (*authenticationv1.TokenRequest, error) {
		return c.kube.Core.ServiceAccounts(tok.Namespace).CreateToken(ctx, tok.Account.Name, request, metav1.CreateOptions{})
	})
	if err != nil {
		return fmt.Errorf("cannot request a token for serviceaccount/%s: %w", tok.Account.Name, err)
	}
	claims := token.Parse(issued.Status.Token)
	if claims.BoundTo.UID != tok.UID || claims.Account.UID != cmp.Or(tok.Account.UID, claims.Account.UID) {
		return fmt.Errorf("the server issued a token that is not tied to secret/%s and serviceaccount/%s as they were read", tok.Name, tok.Account.Name)
	}

	if asked, granted := tok.Record.TTL(), claims.Expires.Sub(claims.Issued); granted < asked {
		if granted < cmp.Or(spec.MinTTL, asked) {
			return fmt.Errorf("the server grants at most %s, not %s; ask for less with --ttl, or accept less with --min-ttl", granted, asked)
		}
		c.report.warnf("the server shortened the token's life from %s to %s", asked, granted)
		tok.Record.TTLSeconds = int64(granted / time.Second)
	}
	// A temporary account was made after the record, which therefore lacks its UID.
	tok.Account, tok.Record.KeyID = claims.Account, claims.KeyID
	tok.Record.Account, tok.Record.Expires, tok.Record.SecretUID = claims.Account, claims.Expires.UTC(), tok.UID
	tok.Expires, tok.Value, tok.Status, tok.Reason = claims.Expires, claims.Value, token.Valid, ""
	if err := c.store.writeRecord(ctx, tok); err != nil {
		return fmt.Errorf("cannot record the expiry on secret/%s: %w", tok.Name, err)
	}
	return nil
}
