package tokens

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// This file makes a token's Secret, and has the token issued.

func (tx *transaction) createSecret(ctx context.Context) (*corev1.Secret, error) {
	wanted := &corev1.Secret{Type: tx.Type.SecretType()}
	wanted.Namespace, wanted.Name, wanted.Labels = tx.Namespace, tx.randomName(), labels.Merge(tx.Labels, nil)
	record := token.Record{
		Generation: tx.generation, TTLSeconds: int64(tx.TTL / time.Second), Description: tx.Description,
		Audiences: tx.Audiences,
	}
	if tx.Series != "" {
		wanted.Labels[token.SeriesLabel] = tx.Series
	}
	if old := tx.predecessor; old != nil {
		record.Replaces = old.UID
		record.OwnsAccount, record.RoleBindings = old.Record.OwnsAccount, old.Record.RoleBindings
		if old.InChain() {
			wanted.Labels[token.OriginLabel] = old.Origin()
		}
	}

	var err error
	switch {
	case tx.Type == token.Bootstrap:
		record.Description = "" // kubeadm reads it from the data
		err = tx.fillBootstrapSecret(ctx, wanted)
	case tx.Type == token.Legacy:
		// It is not added to ServiceAccount.secrets: there it would count as auto-generated, and be cleaned up.
		var account token.Account
		account, err = tx.ensureAccount(ctx)
		wanted.Annotations = map[string]string{
			corev1.ServiceAccountNameKey: account.Name, corev1.ServiceAccountUIDKey: string(account.UID),
		}
	case len(tx.Roles) == 0:
		record.Account, err = tx.ensureAccount(ctx)
	default:
		record.Account.Name, record.OwnsAccount = wanted.Name, true
		for i, role := range tx.Roles {
			binding := fmt.Sprintf("%s/%s-%d", role.Namespace, wanted.Name, i+1)
			record.RoleBindings = append(record.RoleBindings, strings.TrimPrefix(binding, tx.Namespace+"/"))
		}
	}
	if err != nil {
		return nil, err
	}
	record.AddTo(&wanted.ObjectMeta)
	wanted.CreationTimestamp.Time = tx.Now() // for a dry run; the server sets its own

	secret, err := createNew(ctx, tx, token.SecretKind, tx.Core.Secrets(tx.Namespace), wanted)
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
func (s Spec) randomName() string {
	const maxPrefix, randomLength = 54, 8
	prefix := cmp.Or(s.Series, cmp.Or(s.ServiceAccount, "kubectl-ops")+"-token")
	return strings.TrimRight(prefix[:min(len(prefix), maxPrefix)], "-.") + "-" + rand.String(randomLength)
}

// redactError hides a secret in an error, since an admission webhook may quote the object it refuses.
func redactError(err error, secret []byte) error {
	encoded := base64.RawStdEncoding.EncodeToString(secret)
	text := strings.NewReplacer(string(secret), token.Redacted, encoded, token.Redacted).Replace(err.Error())
	if len(secret) == 0 || text == err.Error() {
		return err
	}
	return errors.New(text)
}

// fillBootstrapSecret gives a Secret the name and the data that kubeadm would.
func (tx *transaction) fillBootstrapSecret(ctx context.Context, secret *corev1.Secret) error {
	// Any answer shows the server's clock, by which the token will expire.
	if _, err := tx.getPath(ctx, "/version"); err != nil {
		return err
	}
	random, err := bootstraputil.GenerateBootstrapToken()
	id, secretHalf, _ := strings.Cut(cmp.Or(tx.Value.Reveal(), random), ".")
	secret.Name, secret.Data = bootstraputil.BootstrapTokenSecretName(id), map[string][]byte{}
	set := func(key, text string) {
		if text != "" {
			secret.Data[key] = []byte(text)
		}
	}
	set(bootstrapapi.BootstrapTokenIDKey, id)
	set(bootstrapapi.BootstrapTokenSecretKey, secretHalf)
	set(bootstrapapi.BootstrapTokenDescriptionKey, tx.Description)
	set(bootstrapapi.BootstrapTokenExtraGroupsKey, strings.Join(tx.Groups, ","))
	if tx.TTL != Never {
		set(bootstrapapi.BootstrapTokenExpirationKey, token.FormatTime(tx.Now().Add(tx.TTL)))
	}
	for _, usage := range tx.Usages {
		set(usage.Key(), "true")
	}
	return err
}

// requestToken has a token issued for a bound Secret, and records its expiry there.
// Repeating the request is harmless: a token whose reply was lost dies with the same Secret.
func (tx *transaction) requestToken(ctx context.Context, tok *token.Token) error {
	record, account := &tok.Record, tok.Account
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:         tx.Audiences,
		ExpirationSeconds: &record.TTLSeconds,
		BoundObjectRef: &authenticationv1.BoundObjectReference{
			APIVersion: "v1", Kind: "Secret", Name: tok.Name, UID: tok.UID,
		},
	}}
	issued, err := kube.Fetch(ctx, tx.Client, func() (*authenticationv1.TokenRequest, error) {
		return tx.Core.ServiceAccounts(tok.Namespace).CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	})
	if err != nil {
		return fmt.Errorf("cannot request a token for serviceaccount/%s: %w", account.Name, err)
	}
	claims := token.Parse(issued.Status.Token)
	if claims.BoundTo.UID != tok.UID || account.UID != "" && account.UID != claims.Account.UID {
		return fmt.Errorf("the server issued a token that is not tied to secret/%s and serviceaccount/%s as they "+
			"were read", tok.Name, account.Name)
	}

	if asked, granted := record.TTL(), claims.Expires.Sub(claims.Issued); granted < asked {
		if granted < cmp.Or(tx.MinTTL, asked) {
			return fmt.Errorf("the server grants at most %s, not %s; ask for less with --ttl, "+
				"or accept less with --min-ttl", granted, asked)
		}
		tx.Warnf("the server shortened the token's life from %s to %s", asked, granted)
		record.TTLSeconds = int64(granted / time.Second)
	}
	// A temporary account was made after the record, which therefore lacks its UID.
	tok.Account, record.Account = claims.Account, claims.Account
	record.KeyID, record.Expires, record.SecretUID = claims.KeyID, claims.Expires.UTC(), tok.UID
	tok.Expires, tok.Value, tok.Status, tok.Reason = claims.Expires, claims.Value, token.Valid, ""
	if err := tx.writeRecord(ctx, tok); err != nil {
		return fmt.Errorf("cannot record the expiry on secret/%s: %w", tok.Name, err)
	}
	return nil
}
