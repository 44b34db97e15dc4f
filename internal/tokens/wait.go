package tokens

import (
	"context"
	"fmt"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// WaitOptions says what to wait for: a Name, or any legacy token of a ServiceAccount.
type WaitOptions struct {
	Scope          Scope
	Name           token.Name
	ServiceAccount string
	// Keys makes any Secret ready once these are non-empty.
	Keys   []string
	Output Output
}

// Wait returns as soon as the Secret is ready. Unless an Output was asked for, the result
// may stand for a Secret that is no token, and then has only its name and namespace.
func (c *Client) Wait(ctx context.Context, options WaitOptions) (*Credential, error) {
	builder, err := c.newCredentialBuilder(ctx, options.Output, options.Scope.Namespace)
	if err != nil {
		return nil, err
	}
	w := &waiter{Client: c, keys: options.Keys, account: options.ServiceAccount, needsValue: options.Output.Format != NoCredential}
	results, err := w.start(ctx, options)
	if err != nil {
		return nil, err
	}
	tok, err := w.run(ctx, results)
	if err != nil {
		return nil, err
	}
	if err := options.Output.validateFor(tok.Type, tok.Usages); err != nil {
		return nil, fmt.Errorf("secret/%s: %w", tok.Name, err)
	}
	// Trying a legacy token counts as using it, so only a kubeconfig is tried.
	if options.Output.Format == KubeconfigFormat {
		if err := builder.verify(ctx, tok); err != nil {
			return nil, err
		}
	}
	return builder.build(ctx, tok)
}

func (w *waiter) start(ctx context.Context, options WaitOptions) ([]queryResult, error) {
	namespace := options.Scope.Namespace
	if w.account == "" {
		name := options.Name
		// Keys belong to one Secret, and a series would be ready without them.
		name.ExcludeSeries = len(options.Keys) > 0
		res, err := w.resolve(ctx, options.Scope, name)
		if err != nil {
			return nil, err
		}
		w.subject = res.results[0].String()
		w.absentMessage = "it does not exist; check the name and the namespace, and that whatever creates it has run"
		if res.nonToken == nil && len(res.tokens) == 0 {
			w.noteMissingNamespace(ctx, res.results[0].namespace)
			if len(res.forbidden) > 0 {
				w.forbiddenQuery = fmt.Errorf("it may also mean %s, which you may not read: %w", res.forbidden[0].secretQuery, res.forbidden[0].forbidden)
			}
		}
		return res.results, nil
	}

	where := secretQuery{namespace: namespace, secretType: token.Legacy.SecretType()}
	listing, err := w.secrets(where).List(ctx)
	if err != nil {
		return nil, err
	}
	w.subject = fmt.Sprintf("a token of serviceaccount/%s in namespace %s", w.account, namespace)
	w.absentMessage = "it has no legacy token; since Kubernetes 1.24 none is made unasked, so run `kubectl ops tokens create " + w.account + " --type legacy -n " + namespace + "`"
	if account, err := w.getAccount(ctx, namespace, w.account); err == nil && account == nil {
		w.absentMessage = "the service account did not exist when the wait began, and it has no legacy token"
		w.noteMissingNamespace(ctx, namespace)
	}
	return []queryResult{{secretQuery: where, Listing: listing}}, nil
}

// noteMissingNamespace asks now, because no request can be made after the deadline.
func (w *waiter) noteMissingNamespace(ctx context.Context, name string) {
	if namespace, err := getIfExists(ctx, w.Client, w.kube.Core.Namespaces(), name); err == nil && namespace == nil {
		w.absentMessage = "it does not exist, nor did the namespace when the wait began; check -n and the context"
	}
}
