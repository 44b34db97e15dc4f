package tokens

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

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
		views[i] = apply(nil, kube.Update[*corev1.Secret]{Change: kube.Replaced, Items: r.Items})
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

func (w *waiter) handleEvent(ctx context.Context, next watchEvent, where secretQuery, view *map[string]*corev1.Secret) error {
	if next.failure != nil {
		return next.failure
	}
	if next.update.Err != nil && w.outage == nil {
		w.progressf("lost the watch, and will keep trying: %v", next.update.Err)
	}
	w.outage = next.update.Err
	before := (*view)[where.name]
	*view = apply(*view, next.update)
	if before != nil && (*view)[where.name] == nil {
		return w.deletionError(ctx, before)
	}
	return nil
}

func apply(view map[string]*corev1.Secret, update kube.Update[*corev1.Secret]) map[string]*corev1.Secret {
	if update.Change == kube.Replaced {
		view = map[string]*corev1.Secret{}
	}
	for _, secret := range update.Items {
		if update.Change == kube.Removed {
			delete(view, secret.Name)
		} else {
			view[secret.Name] = secret
		}
	}
	return view
}

// findReady returns a ready token, or else announces what is missing if that has changed.
func (w *waiter) findReady(ctx context.Context, results []queryResult, views []map[string]*corev1.Secret) (*token.Token, error) {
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
		return fmt.Errorf("%w waiting for %s: %s; %s", context.Cause(ctx), w.subject, w.missing, w.forbiddenQuery.Error())
	default:
		return fmt.Errorf("%w waiting for %s: %s", context.Cause(ctx), w.subject, w.missing)
	}
}

// deletionError supplies the cause that the token controller does not: it leaves no Event.
func (w *waiter) deletionError(ctx context.Context, secret *corev1.Secret) error {
	if tokens, err := w.parseWithAccounts(ctx, secret); err == nil && len(tokens) == 1 && tokens[0].Type == token.Legacy && tokens[0].Status == token.Orphaned {
		return fmt.Errorf("the token controller deleted it because %s; create the account first, then the Secret", tokens[0].Reason)
	}
	return errors.New("it was deleted before it was ready")
}
