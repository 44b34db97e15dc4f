package tokens

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// requestToken has a token issued for a bound Secret, and records its expiry there.
// Repeating the request is harmless: a token whose reply was lost dies with the same Secret.
func (s *Service) requestToken(ctx context.Context, token *Token, spec Spec) error {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:         spec.Audiences,
		ExpirationSeconds: &token.record.TTLSeconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: string(SecretKind), Name: token.Name, UID: token.UID},
	}}
	issued, err := kube.Fetch(ctx, s.client, func() (*authenticationv1.TokenRequest, error) {
		return s.client.Core.ServiceAccounts(token.Namespace).CreateToken(ctx, token.Account.Name, request, metav1.CreateOptions{})
	})
	if err != nil {
		return fmt.Errorf("cannot request a token for serviceaccount/%s: %w", token.Account.Name, err)
	}
	claims, err := decodeJWT(issued.Status.Token)
	if err != nil || claims.BoundTo.UID != token.UID || claims.Account.UID != token.Account.UID {
		return fmt.Errorf("the server issued a token that is not tied to secret/%s and serviceaccount/%s as they were read", token.Name, token.Account.Name)
	}

	if asked, granted := token.record.ttl(), claims.Expires.Sub(claims.Issued); granted < asked {
		if granted < cmp.Or(spec.MinTTL, asked) {
			return fmt.Errorf("the server grants at most %s, not %s; ask for less with --ttl, or accept less with --min-ttl", granted, asked)
		}
		s.warnf("the server shortened the token's life from %s to %s", asked, granted)
		token.record.TTLSeconds = int64(granted / time.Second)
	}
	token.record.Expires = claims.Expires.UTC()
	token.Expires, token.Value, token.Status, token.Reason = claims.Expires, claims.Value, Valid, ""
	if err := s.storeRecord(ctx, token); err != nil {
		return fmt.Errorf("cannot record the expiry on secret/%s: %w", token.Name, err)
	}
	return nil
}

func (s *Service) storeRecord(ctx context.Context, token *Token) error {
	text, err := token.record.encode()
	if err != nil {
		return err
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{UID: token.UID, Annotations: map[string]string{recordAnnotation: text}},
	})
	if err != nil {
		return err
	}
	return s.client.Retry(ctx, func() error {
		_, err := s.client.Core.Secrets(token.Namespace).Patch(ctx, token.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
}
