package tokens

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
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
	w := &waiter{Client: c, keys: options.Keys, account: options.ServiceAccount,
		needsValue: options.Output.Format != NoCredential}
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
				w.forbiddenQuery = fmt.Errorf("it may also mean %s, which you may not read: %w",
					res.forbidden[0].secretQuery, res.forbidden[0].forbidden)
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
	w.absentMessage = "it has no legacy token; since Kubernetes 1.24 none is made unasked, " +
		"so run `kubectl ops tokens create " + w.account + " --type legacy -n " + namespace + "`"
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

// waiter follows queries until one of them finds a ready Secret.
type waiter struct {
	*Client
	keys       []string
	account    string
	needsValue bool
	// quietStart suppresses the first second of progress, for a wait that is usually shorter.
	quietStart bool

	// subject is what is waited for, and absentMessage what to say while there is no Secret at all.
	subject, absentMessage string
	// forbiddenQuery is a meaning of the name that could not be looked up.
	forbiddenQuery error
	// missing is what was last announced; outage is set while the view is stale.
	missing string
	outage  error
}

type watchEvent struct {
	from   int
	update kube.Update[*corev1.Secret]
	// failure is set when a query can no longer be followed.
	failure error
}

func (w *waiter) run(ctx context.Context, results []queryResult) (*token.Token, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	views := make([]map[string]*corev1.Secret, len(results))
	for i, r := range results {
		kube.Apply(&views[i], kube.Update[*corev1.Secret]{Change: kube.Replaced, Items: r.Items}, secretName)
	}
	var incoming <-chan watchEvent
	var quietEnds <-chan time.Time
	if w.quietStart {
		quietEnds = time.After(time.Second)
	}
	for {
		tok, err := w.findReady(ctx, results, views)
		if tok != nil || err != nil {
			return tok, w.explain(ctx, err)
		}
		if incoming == nil {
			incoming = w.follow(ctx, results)
		}
		select {
		case <-ctx.Done():
			return nil, w.explain(ctx, ctx.Err())
		case <-quietEnds:
			w.quietStart, w.missing = false, ""
		case next := <-incoming:
			if err := w.handleEvent(ctx, next, results[next.from].secretQuery, &views[next.from]); err != nil {
				return nil, w.explain(ctx, err)
			}
		}
	}
}

func (w *waiter) follow(ctx context.Context, results []queryResult) <-chan watchEvent {
	incoming := make(chan watchEvent)
	for i, r := range results {
		send := func(next watchEvent) {
			select {
			case incoming <- next:
			case <-ctx.Done():
			}
		}
		go func() {
			err := w.secrets(r.secretQuery).Follow(ctx, r.ResourceVersion, func(update kube.Update[*corev1.Secret]) {
				send(watchEvent{from: i, update: update})
			})
			send(watchEvent{from: i, failure: err})
		}()
	}
	return incoming
}

func (w *waiter) handleEvent(
	ctx context.Context, next watchEvent, where secretQuery, view *map[string]*corev1.Secret,
) error {
	if next.failure != nil {
		return next.failure
	}
	if next.update.Err != nil && w.outage == nil {
		w.progressf("lost the watch, and will keep trying: %v", next.update.Err)
	}
	w.outage = next.update.Err
	before := (*view)[where.name]
	kube.Apply(view, next.update, secretName)
	if before != nil && (*view)[where.name] == nil {
		return w.deletionError(ctx, before)
	}
	return nil
}

func secretName(secret *corev1.Secret) string { return secret.Name }

// findReady returns a ready token, or else announces what is missing if that has changed.
func (w *waiter) findReady(
	ctx context.Context, results []queryResult, views []map[string]*corev1.Secret,
) (*token.Token, error) {
	missing := w.absentMessage
	for i, view := range views {
		state, err := w.readiness(ctx, slices.Collect(maps.Values(view)), results[i].name != "")
		if state.ready != nil || err != nil {
			return state.ready, err
		}
		if state.missing != "" {
			missing = state.missing
		}
	}
	if missing != w.missing && !w.quietStart {
		w.progressf("waiting for %s: %s", w.subject, missing)
	}
	w.missing = missing
	return nil, nil //nolint:nilnil // Not ready is no error.
}

func (w *waiter) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil:
		return fmt.Errorf("%s: %w", w.subject, err)
	case w.outage != nil:
		return fmt.Errorf("%w waiting for %s: %s", context.Cause(ctx), w.subject, w.outage.Error())
	case w.missing == "":
		return fmt.Errorf("%w waiting for %s", context.Cause(ctx), w.subject)
	case w.missing == w.absentMessage && w.forbiddenQuery != nil:
		return fmt.Errorf("%w waiting for %s: %s; %s", context.Cause(ctx), w.subject, w.missing,
			w.forbiddenQuery.Error())
	default:
		return fmt.Errorf("%w waiting for %s: %s", context.Cause(ctx), w.subject, w.missing)
	}
}

// deletionError supplies the cause that the token controller does not: it leaves no Event.
func (w *waiter) deletionError(ctx context.Context, secret *corev1.Secret) error {
	if tokens, err := w.parseWithAccounts(ctx, secret); err == nil && len(tokens) == 1 &&
		tokens[0].Type == token.Legacy && tokens[0].Status == token.Orphaned {
		return fmt.Errorf("the token controller deleted it because %s; create the account first, then the Secret",
			tokens[0].Reason)
	}
	return errors.New("it was deleted before it was ready")
}

// readiness is a ready token, or what the Secrets still lack.
type readiness struct {
	ready   *token.Token
	missing string
}

// readiness fails for a Secret that can never be ready. That ends the wait only if it was
// named: a series or an account may yet gain another.
func (w *waiter) readiness(ctx context.Context, secrets []*corev1.Secret, named bool) (readiness, error) {
	if w.account != "" {
		secrets = slices.DeleteFunc(secrets, func(secret *corev1.Secret) bool {
			return token.AccountName(secret) != w.account
		})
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
		return readiness{}, fmt.Errorf("it is no token: %s; --key without -o waits for any Secret's keys",
			token.NotTokenReason(secrets[0]))
	case len(tokens) == 0:
		return readiness{}, nil
	}

	tok := token.Current(tokens)
	switch {
	case tok.Type == token.Bound && w.needsValue:
		return readiness{}, fmt.Errorf("a bound token is never stored, so only create and rotate can print it; "+
			"replace it with `kubectl ops tokens rotate secret/%s -n %s`", tok.Name, tok.Namespace)
	case tok.Status == token.Valid:
		return readiness{ready: tok}, nil
	case tok.Status == token.Pending && tok.Type == token.Legacy:
		return readiness{missing: tok.Reason +
			"; if that lasts, check that kube-controller-manager runs with --service-account-private-key-file"}, nil
	case tok.Status == token.Pending:
		return readiness{missing: tok.Reason}, nil
	case tok.Status == token.Orphaned && tok.Account.UID == "":
		// A manifest may list the Secret just before its account.
		return readiness{missing: tok.Reason}, nil
	case named:
		return readiness{}, fmt.Errorf("it is %s and will not become ready: %s", tok.Status, tok.Reason)
	default:
		return readiness{
			missing: fmt.Sprintf("the newest, secret/%s, is %s: %s", tok.Name, tok.Status, tok.Reason),
		}, nil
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
