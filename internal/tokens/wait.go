package tokens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// WaitOptions says what to wait for: a Name, or any legacy token of a ServiceAccount.
type WaitOptions struct {
	Name           token.Name
	ServiceAccount string
	// Keys makes any Secret ready once these are non-empty.
	Keys   []string
	Output Output
}

// waiter follows queries until one of them finds a ready Secret.
type waiter struct {
	*Cluster
	WaitOptions
	// results are kept up to date while the wait lasts.
	results []secretListing
	// quiet holds back the first second of progress, for a wait that is usually shorter.
	quiet bool

	// subject is what is waited for, and absent what to say while there is no Secret at all.
	subject, absent string
	// unreadable names a meaning of the name that could not be looked up.
	unreadable string
	// missing is what was last found to be missing; outage is set while the results are stale.
	missing string
	outage  error
}

// Wait returns as soon as the Secret is ready. Unless an Output was asked for, the result
// may stand for a Secret that is no token, and then has only its name.
func (c *Cluster) Wait(ctx context.Context, options WaitOptions) (*Credential, error) {
	credential, err := c.newCredential(ctx, options.Output, c.Scope.Namespace)
	w := &waiter{Cluster: c, WaitOptions: options}
	switch {
	case err != nil:
	case w.ServiceAccount != "":
		err = w.startByAccount(ctx)
	default:
		err = w.startByName(ctx)
	}
	if err != nil {
		return nil, err
	}
	tok, err := w.run(ctx)
	if err != nil {
		return nil, err
	}
	if problem := w.Output.problemWith(tok.Type, tok.Usages); problem != "" {
		return nil, fmt.Errorf("secret/%s: %s", tok.Name, problem)
	}
	// Trying a legacy token counts as using it, so only a kubeconfig is tried.
	if w.Output.Format == KubeconfigFormat {
		if err := c.waitUntilAccepted(ctx, tok, w.Output); err != nil {
			return nil, err
		}
	}
	return credential, c.complete(ctx, credential, tok)
}

// waitUntilFilled returns the token of a legacy Secret that was just created.
func (c *Cluster) waitUntilFilled(ctx context.Context, secret *corev1.Secret) (*token.Token, error) {
	start := secretListing{secretQuery: byName(secret.Namespace, secret.Name)}
	start.Items, start.ResourceVersion = []*corev1.Secret{secret}, secret.ResourceVersion
	w := &waiter{Cluster: c, results: []secretListing{start}, subject: start.String(), quiet: true}
	return w.run(ctx)
}

func (w *waiter) startByName(ctx context.Context) error {
	// Keys belong to one Secret, and a series would be ready without them.
	w.Name.ExcludeSeries = len(w.Keys) > 0
	res, err := w.resolve(ctx, w.Scope, w.Name)
	if err != nil {
		return err
	}
	w.results, w.subject = res.results, res.results[0].String()
	w.absent = "it does not exist; check the name and the namespace, and that whatever creates it has run"
	if res.nonToken == nil && len(res.tokens) == 0 {
		w.noteMissingNamespace(ctx)
		if r := res.forbidden; r != nil {
			w.unreadable = fmt.Sprintf("; it may also mean %s, which you may not read: %v", r, r.forbidden)
		}
	}
	return nil
}

func (w *waiter) startByAccount(ctx context.Context) error {
	namespace, name := w.Scope.Namespace, w.ServiceAccount
	query := byType(namespace, token.Legacy.SecretType())
	listing, err := w.secrets(query).List(ctx)
	if err != nil {
		return err
	}
	w.results = []secretListing{{query, listing, nil}}
	w.subject = fmt.Sprintf("a token of serviceaccount/%s in namespace %s", name, namespace)
	w.absent = fmt.Sprintf("it has no legacy token; since Kubernetes 1.24 none is made unasked, "+
		"so run `kubectl ops tokens create %s --type legacy -n %s`", name, namespace)
	if account, err := w.getAccount(ctx, namespace, name); err == nil && account == nil {
		w.absent = "the service account did not exist when the wait began, and it has no legacy token"
		w.noteMissingNamespace(ctx)
	}
	return nil
}

// noteMissingNamespace asks now, because no request can be made after the deadline.
func (w *waiter) noteMissingNamespace(ctx context.Context) {
	if _, err := get(ctx, w.Cluster, w.Core.Namespaces(), w.results[0].namespace); apierrors.IsNotFound(err) {
		w.absent = "it does not exist, nor did the namespace when the wait began; check -n and the context"
	}
}

func (w *waiter) run(ctx context.Context) (*token.Token, error) {
	tok, err := w.findReady(ctx)
	// following ends early if a query can no longer be followed.
	following, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// Updates are applied in the loop below, so that one goroutine alone touches the results.
	updates := make(chan func() error)
	for i := 0; i < len(w.results) && tok == nil && err == nil; i++ {
		r := &w.results[i]
		go func() {
			stop(w.secrets(r.secretQuery).Follow(following, r.ResourceVersion, func(u kube.Update[*corev1.Secret]) {
				select {
				case updates <- func() error { return w.apply(ctx, r, u) }:
				case <-following.Done():
				}
			}))
		}()
	}
	var quietEnds <-chan time.Time
	if w.quiet {
		quietEnds = time.After(time.Second)
	}
	for tok == nil && err == nil {
		select {
		case <-following.Done():
			err = context.Cause(following)
		case <-quietEnds:
			w.quiet, w.missing = false, ""
		case apply := <-updates:
			err = apply()
		}
		if err == nil {
			tok, err = w.findReady(ctx)
		}
	}
	return tok, w.explain(ctx, err)
}

// apply fails if the update shows that a named Secret was deleted.
func (w *waiter) apply(ctx context.Context, r *secretListing, u kube.Update[*corev1.Secret]) error {
	if u.Err != nil && w.outage == nil {
		w.Progressf("lost the watch, and will keep trying: %v", u.Err)
	}
	w.outage = u.Err
	before := r.Items
	r.Items = lists.Reject(before, func(old *corev1.Secret) bool {
		return u.Change == kube.Replaced || len(u.Items) > 0 && u.Items[0].Name == old.Name
	})
	if u.Change != kube.Removed {
		r.Items = append(r.Items, u.Items...)
	}
	if r.name == "" || len(before) == 0 || len(r.Items) > 0 {
		return nil
	}
	// The token controller leaves no Event with the cause.
	if tokens, _ := w.parseWithAccounts(ctx, before...); len(tokens) == 1 &&
		tokens[0].Type == token.Legacy && tokens[0].Status == token.Orphaned {
		return fmt.Errorf("the token controller deleted it because %s; create the account first, then the Secret",
			tokens[0].Reason)
	}
	return errors.New("it was deleted before it was ready")
}

// findReady returns a ready token, or else announces what is missing if that has changed.
func (w *waiter) findReady(ctx context.Context) (*token.Token, error) {
	missing := w.absent
	for _, r := range w.results {
		tok, lacking, err := w.readiness(ctx, r)
		if tok != nil || err != nil {
			return tok, err
		}
		missing = cmp.Or(lacking, missing)
	}
	if missing != w.missing && !w.quiet {
		w.Progressf("waiting for %s: %s", w.subject, missing)
	}
	w.missing = missing
	return nil, nil
}

func (w *waiter) explain(ctx context.Context, err error) error {
	detail := w.missing
	switch {
	case err == nil:
		return nil
	case ctx.Err() == nil:
		return fmt.Errorf("%s: %w", w.subject, err)
	case w.outage != nil:
		detail = w.outage.Error()
	case detail == w.absent:
		detail += w.unreadable
	}
	return fmt.Errorf("%w waiting for %s%s", context.Cause(ctx), w.subject, report.Optional(": %s", detail))
}

// readiness returns a ready token, or what the Secrets still lack. It fails for a Secret that can
// never be ready, but only if that was named: a series or an account may yet gain another.
func (w *waiter) readiness(ctx context.Context, r secretListing) (ready *token.Token, missing string, err error) {
	secrets := lists.Reject(r.Items, func(secret *corev1.Secret) bool {
		return w.ServiceAccount != "" && token.AccountName(secret) != w.ServiceAccount
	})
	named, needsValue := r.name != "" && len(secrets) == 1, w.Output.Format != NoCredential
	if named && len(w.Keys) > 0 {
		secret := secrets[0]
		empty := lists.Reject(w.Keys, func(key string) bool { return len(secret.Data[key]) > 0 })
		missing = "it has no value for " + strings.Join(empty, ", ")
		switch {
		case secret.DeletionTimestamp != nil:
			return nil, "", errors.New("it is being deleted")
		case len(empty) > 0 && ptr.Deref(secret.Immutable, false):
			return nil, "", errors.New(missing + ", and never will: it is immutable")
		case len(empty) > 0:
			return nil, missing + "; check the key's spelling, and whatever fills the Secret", nil
		case !needsValue:
			return &token.Token{Summary: token.Summary{Name: secret.Name}}, "", nil
		}
	}
	tokens, err := w.parseWithAccounts(ctx, secrets...)
	if len(tokens) == 0 {
		if err == nil && named {
			err = fmt.Errorf("it is no token: %s; --key without -o waits for any Secret's keys",
				token.NotTokenReason(secrets[0]))
		}
		return nil, "", err
	}

	switch tok := token.Current(tokens); {
	case tok.Type == token.Bound && needsValue:
		err = fmt.Errorf("a bound token is never stored, so only create and rotate can print it; "+
			"replace it with `kubectl ops tokens rotate secret/%s -n %s`", tok.Name, tok.Namespace)
	case tok.Status == token.Valid:
		ready = tok
	case tok.Status == token.Pending && tok.Type == token.Legacy:
		missing = tok.Reason +
			"; if that lasts, check that kube-controller-manager runs with --service-account-private-key-file"
	// A manifest may list the Secret just before its account.
	case tok.Status == token.Pending, tok.Status == token.Orphaned && tok.Account.UID == "":
		missing = tok.Reason
	case named:
		err = fmt.Errorf("it is %s and will not become ready: %s", tok.Status, tok.Reason)
	default:
		missing = fmt.Sprintf("the newest, secret/%s, is %s: %s", tok.Name, tok.Status, tok.Reason)
	}
	return ready, missing, err
}
