package tokens

import (
	"context"
	"fmt"
)

// WaitOptions says what to wait for: a Name, or any legacy token of a ServiceAccount.
type WaitOptions struct {
	Scope          Scope
	Name           Name
	ServiceAccount string
	// Keys makes any Secret ready once these are non-empty.
	Keys   []string
	Output Output
}

// Wait returns as soon as the Secret is ready. Unless an Output was asked for, the result
// may stand for a Secret that is no token, and then has only its name and namespace.
func (s *Service) Wait(ctx context.Context, options WaitOptions) (*Credential, error) {
	route, err := s.prepare(options.Output)
	if err != nil {
		return nil, err
	}
	w := &waiter{Service: s, keys: options.Keys, account: options.ServiceAccount, needsValue: options.Output.Form != NoForm}
	readings, err := w.start(ctx, options)
	if err != nil {
		return nil, err
	}
	token, err := w.run(ctx, readings)
	if err != nil {
		return nil, err
	}
	if err := options.Output.Form.fits(token.Type, token.Usages); err != nil {
		return nil, fmt.Errorf("secret/%s: %w", token.Name, err)
	}
	// Trying a legacy token counts as using it, so only a kubeconfig is put to the test.
	if options.Output.Form == KubeconfigForm {
		if err := s.prove(ctx, token, options.Output); err != nil {
			return nil, err
		}
	}
	return s.complete(ctx, token, route)
}

func (w *waiter) start(ctx context.Context, options WaitOptions) ([]reading, error) {
	namespace := options.Scope.Namespace
	if w.account == "" {
		name := options.Name
		// Keys belong to one Secret, and a series would be ready without them.
		name.noSeries = len(options.Keys) > 0
		m, err := w.resolve(ctx, options.Scope, name)
		if err != nil {
			return nil, err
		}
		w.subject = m.readings[0].String()
		w.absent = "it does not exist; check the name and the namespace, and that whatever creates it has run"
		if m.other == nil && len(m.tokens) == 0 {
			w.noteMissingNamespace(ctx, m.readings[0].namespace)
			if len(m.denied) > 0 {
				w.unseen = fmt.Errorf("it may also mean %s, which you may not read: %w", m.denied[0].place, m.denied[0].denied)
			}
		}
		return m.readings, nil
	}

	where := place{namespace: namespace, secretType: Legacy.secretType()}
	listing, err := w.query(where).List(ctx)
	if err != nil {
		return nil, err
	}
	w.subject = fmt.Sprintf("a token of serviceaccount/%s in namespace %s", w.account, namespace)
	w.absent = "it has no legacy token; since Kubernetes 1.24 none is made unasked, so run `kubectl ops tokens create " + w.account + "`"
	if account, err := w.findAccount(ctx, namespace, w.account); err == nil && account == nil {
		w.absent = "the service account did not exist when the wait began, and it has no legacy token"
		w.noteMissingNamespace(ctx, namespace)
	}
	return []reading{{place: where, Listing: listing}}, nil
}

// noteMissingNamespace asks now, because at the deadline there is no time left to.
func (w *waiter) noteMissingNamespace(ctx context.Context, name string) {
	if namespace, err := find(ctx, w.Service, w.client.Core.Namespaces(), name); err == nil && namespace == nil {
		w.absent = "it does not exist, nor did the namespace when the wait began; check -n and the context"
	}
}
