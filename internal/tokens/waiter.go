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
)

// waiter follows places until one of them holds a ready Secret.
type waiter struct {
	*Service
	keys       []string
	account    string
	needsValue bool
	// silentAtFirst holds back the news of a wait that is usually over at once.
	silentAtFirst bool

	// subject is what is waited for, and absent what to say while there is no Secret at all.
	subject, absent string
	// unseen is a meaning of the name that could not be looked up.
	unseen error
	// missing is what was last announced; outage is set while the view is stale.
	missing string
	outage  error
}

type news struct {
	from   int
	update kube.Update[*corev1.Secret]
	// failure is set when a place can no longer be followed.
	failure error
}

func (w *waiter) run(ctx context.Context, readings []reading) (*Token, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	views := make([]map[string]*corev1.Secret, len(readings))
	for i, r := range readings {
		views[i] = apply(nil, kube.Update[*corev1.Secret]{Change: kube.Replaced, Items: r.Items})
	}
	var incoming <-chan news
	var speakUp <-chan time.Time
	if w.silentAtFirst {
		speakUp = time.After(time.Second)
	}
	for {
		token, err := w.review(ctx, readings, views)
		if token != nil || err != nil {
			return token, w.explain(ctx, err)
		}
		if incoming == nil {
			incoming = w.follow(ctx, readings)
		}
		select {
		case <-ctx.Done():
			return nil, w.explain(ctx, ctx.Err())
		case <-speakUp:
			w.silentAtFirst, w.missing = false, ""
		case next := <-incoming:
			if err := w.absorb(ctx, next, readings[next.from].place, &views[next.from]); err != nil {
				return nil, w.explain(ctx, err)
			}
		}
	}
}

func (w *waiter) follow(ctx context.Context, readings []reading) <-chan news {
	incoming := make(chan news)
	for i, r := range readings {
		send := func(next news) {
			select {
			case incoming <- next:
			case <-ctx.Done():
			}
		}
		go func() {
			err := w.query(r.place).Follow(ctx, r.ResourceVersion, func(update kube.Update[*corev1.Secret]) {
				send(news{from: i, update: update})
			})
			send(news{from: i, failure: err})
		}()
	}
	return incoming
}

func (w *waiter) absorb(ctx context.Context, next news, where place, view *map[string]*corev1.Secret) error {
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
		return w.whyDeleted(ctx, before)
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

// review returns a ready token, or else announces what is missing if that has changed.
func (w *waiter) review(ctx context.Context, readings []reading, views []map[string]*corev1.Secret) (*Token, error) {
	missing := w.absent
	for i, view := range views {
		state, err := w.readiness(ctx, slices.Collect(maps.Values(view)), readings[i].name != "")
		if state.ready != nil || err != nil {
			return state.ready, err
		}
		if state.missing != "" {
			missing = state.missing
		}
	}
	if missing != w.missing && !w.silentAtFirst {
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
	case w.missing == w.absent && w.unseen != nil:
		return fmt.Errorf("%w waiting for %s: %s; %s", context.Cause(ctx), w.subject, w.missing, w.unseen.Error())
	default:
		return fmt.Errorf("%w waiting for %s: %s", context.Cause(ctx), w.subject, w.missing)
	}
}

// whyDeleted supplies the cause that the token controller does not: it leaves no Event.
func (w *waiter) whyDeleted(ctx context.Context, secret *corev1.Secret) error {
	if tokens, err := w.assess(ctx, secret); err == nil && len(tokens) == 1 && tokens[0].Type == Legacy && tokens[0].Status == Orphaned {
		return fmt.Errorf("the token controller deleted it because %s; create the account first, then the Secret", tokens[0].Reason)
	}
	return errors.New("it was deleted before it was ready")
}
