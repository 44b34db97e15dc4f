package tokens

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// This file has the steps of creating a token that depend on its type.

// fillSecret adds the content of the spec's type to a Secret that is about to be created, and to its record.
func (tx *transaction) fillSecret(
	ctx context.Context, s Spec, secret *corev1.Secret, record *token.Record,
) (err error) {
	record.Audiences = s.Audiences
	switch {
	case s.Type == token.Bootstrap:
		record.Description = "" // kubeadm reads it from the data
		return tx.fillBootstrapSecret(ctx, s, secret)
	case s.Type == token.Legacy:
		// It is not added to ServiceAccount.secrets: there it would count as auto-generated, and be cleaned up.
		account, err := tx.ensureAccount(ctx, s)
		secret.Annotations[corev1.ServiceAccountNameKey] = account.Name
		secret.Annotations[corev1.ServiceAccountUIDKey] = string(account.UID)
		return err
	case len(s.Roles) == 0:
		record.Account, err = tx.ensureAccount(ctx, s)
		return err
	}
	record.Account.Name, record.OwnsAccount = secret.Name, true
	for i, role := range s.Roles {
		name := fmt.Sprintf("%s-%d", secret.Name, i+1)
		if role.Namespace != s.Namespace {
			name = role.Namespace + "/" + name
		}
		record.RoleBindings = append(record.RoleBindings, name)
	}
	return nil
}

// fillBootstrapSecret gives a Secret the name and the data that kubeadm would.
func (c *Client) fillBootstrapSecret(ctx context.Context, s Spec, secret *corev1.Secret) error {
	// Any answer shows the server's clock, by which the token will expire.
	if _, err := c.serverOlderThan(ctx, 0); err != nil {
		return err
	}
	random, err := bootstraputil.GenerateBootstrapToken()
	if err != nil {
		return err
	}
	id, secretHalf, _ := strings.Cut(cmp.Or(s.Value.Reveal(), random), ".")
	secret.Name, secret.Data = bootstraputil.BootstrapTokenSecretName(id), map[string][]byte{}
	set := func(key, text string) {
		if text != "" {
			secret.Data[key] = []byte(text)
		}
	}
	set(bootstrapapi.BootstrapTokenIDKey, id)
	set(bootstrapapi.BootstrapTokenSecretKey, secretHalf)
	set(bootstrapapi.BootstrapTokenDescriptionKey, s.Description)
	set(bootstrapapi.BootstrapTokenExtraGroupsKey, strings.Join(s.Groups, ","))
	if s.TTL != Never {
		set(bootstrapapi.BootstrapTokenExpirationKey, token.FormatTime(c.kube.Now().Add(s.TTL)))
	}
	for _, usage := range s.Usages {
		set(usage.Key(), "true")
	}
	return nil
}

// issue returns the token of a Secret that was just created, with its value.
func (c *Client) issue(ctx context.Context, s Spec, secret *corev1.Secret) (*token.Token, error) {
	tok := token.FromSecret(secret, token.ClusterState{Now: c.kube.Now()})
	switch s.Type {
	case token.Bound:
		return tok, c.requestToken(ctx, tok, s)
	case token.Legacy:
		start := queryResult{secretQuery: secretQuery{namespace: secret.Namespace, name: secret.Name}}
		start.Items, start.ResourceVersion = []*corev1.Secret{secret}, secret.ResourceVersion
		w := &waiter{Client: c, subject: start.String(), needsValue: true, quietStart: true}
		return w.run(ctx, []queryResult{start})
	default:
		return tok, nil
	}
}

// requestToken has a token issued for a bound Secret, and records its expiry there.
// Repeating the request is harmless: a token whose reply was lost dies with the same Secret.
func (c *Client) requestToken(ctx context.Context, tok *token.Token, spec Spec) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:         spec.Audiences,
		ExpirationSeconds: &tok.Record.TTLSeconds,
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: string(token.SecretKind), Name: tok.Name, UID: tok.UID,
		},
	}}
	issued, err := kube.Fetch(ctx, c.kube, func() (*authenticationv1.TokenRequest, error) {
		return c.kube.Core.ServiceAccounts(tok.Namespace).CreateToken(ctx, tok.Account.Name, request,
			metav1.CreateOptions{})
	})
	if err != nil {
		return fmt.Errorf("cannot request a token for serviceaccount/%s: %w", tok.Account.Name, err)
	}
	claims := token.Parse(issued.Status.Token)
	if claims.BoundTo.UID != tok.UID || claims.Account.UID != cmp.Or(tok.Account.UID, claims.Account.UID) {
		return fmt.Errorf("the server issued a token that is not tied to secret/%s and serviceaccount/%s as they "+
			"were read", tok.Name, tok.Account.Name)
	}

	if asked, granted := tok.Record.TTL(), claims.Expires.Sub(claims.Issued); granted < asked {
		if granted < cmp.Or(spec.MinTTL, asked) {
			return fmt.Errorf("the server grants at most %s, not %s; ask for less with --ttl, "+
				"or accept less with --min-ttl", granted, asked)
		}
		c.warnf("the server shortened the token's life from %s to %s", asked, granted)
		tok.Record.TTLSeconds = int64(granted / time.Second)
	}
	// A temporary account was made after the record, which therefore lacks its UID.
	tok.Account, tok.Record.KeyID = claims.Account, claims.KeyID
	tok.Record.Account, tok.Record.Expires, tok.Record.SecretUID = claims.Account, claims.Expires.UTC(), tok.UID
	tok.Expires, tok.Value, tok.Status, tok.Reason = claims.Expires, claims.Value, token.Valid, ""
	if err := c.writeRecord(ctx, tok); err != nil {
		return fmt.Errorf("cannot record the expiry on secret/%s: %w", tok.Name, err)
	}
	return nil
}
