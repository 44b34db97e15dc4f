package tokens

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// readiness is a ready token, or what the Secrets still lack.
type readiness struct {
	ready   *token.Token
	missing string
}

// readiness fails for a Secret that can never be ready. That ends the wait only if it was
// named: a series or an account may yet gain another.
func (w *waiter) readiness(ctx context.Context, secrets []*corev1.Secret, named bool) (readiness, error) {
	if w.account != "" {
		secrets = slices.DeleteFunc(secrets, func(secret *corev1.Secret) bool { return token.AccountName(secret) != w.account })
	}
	if named && len(secrets) == 1 && len(w.keys) > 0 {
		if state, err := keysReadiness(secrets[0], w.keys); state.ready == nil || !w.needsValue {
			return state, err
		}
	}
	tokens, err := w.parseWithAccounts(ctx, secrets...)
	switch {
	case err != nil:
		return readiness{}, err
	case len(tokens) == 0 && named && len(secrets) == 1:
		return readiness{}, fmt.Errorf("it is no token: %s; --key without -o waits for any Secret's keys", token.NotTokenReason(secrets[0]))
	case len(tokens) == 0:
		return readiness{}, nil
	}

	tok := token.Current(tokens)
	switch {
	case tok.Type == token.Bound && w.needsValue:
		return readiness{}, fmt.Errorf("a bound token is never stored, so only create and rotate can print it; replace it with `kubectl ops tokens rotate secret/%s -n %s`", tok.Name, tok.Namespace)
	case tok.Status == token.Valid:
		return readiness{ready: tok}, nil
	case tok.Status == token.Pending && tok.Type == token.Legacy:
		return readiness{missing: tok.Reason + "; if that lasts, check that kube-controller-manager runs with --service-account-private-key-file"}, nil
	case tok.Status == token.Pending:
		return readiness{missing: tok.Reason}, nil
	case tok.Status == token.Orphaned && tok.Account.UID == "":
		// A manifest may list the Secret just before its account.
		return readiness{missing: tok.Reason}, nil
	case named:
		return readiness{}, fmt.Errorf("it is %s and will not become ready: %s", tok.Status, tok.Reason)
	default:
		return readiness{missing: fmt.Sprintf("the newest, secret/%s, is %s: %s", tok.Name, tok.Status, tok.Reason)}, nil
	}
}

func keysReadiness(secret *corev1.Secret, keys []string) (readiness, error) {
	empty := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return len(secret.Data[key]) > 0 })
	missing := "it has no value for " + strings.Join(empty, ", ")
	switch {
	case secret.DeletionTimestamp != nil:
		return readiness{}, errors.New("it is being deleted")
	case len(empty) == 0:
		return readiness{ready: &token.Token{Namespace: secret.Namespace, Name: secret.Name}}, nil
	case ptr.Deref(secret.Immutable, false):
		return readiness{}, errors.New(missing + ", and never will: it is immutable")
	default:
		return readiness{missing: missing + "; check the key's spelling, and whatever fills the Secret"}, nil
	}
}
