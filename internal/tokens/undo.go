package tokens

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// writeGrace lets a create that is under way finish after a signal. Cut off, it could
// still take effect just after the undo has looked for it.
const writeGrace = time.Second

// maker creates objects, and remembers how to take them back.
type maker struct {
	*Service
	dryRun kube.DryRun
	made   []made
}

type made struct {
	kind            ObjectKind
	namespace, name string
	remove          func(context.Context) error
}

type object[T any] interface {
	*T
	metav1.Object
}

type deleter interface {
	Delete(context.Context, string, metav1.DeleteOptions) error
}

type creator[T any] interface {
	getter[T]
	deleter
	Create(context.Context, *T, metav1.CreateOptions) (*T, error)
}

// createOnce creates an object exactly once, however many replies are lost. If someone
// else's object has the name, it returns that and false.
func createOnce[T any, P object[T]](ctx context.Context, m *maker, kind ObjectKind, resource creator[T], wanted P) (P, bool, error) {
	if m.dryRun == kube.DryRunClient {
		return wanted, true, nil
	}
	request := rand.Text()
	annotations := wanted.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[requestAnnotation] = request
	wanted.SetAnnotations(annotations)
	isOurs := func(stored P) bool { return stored != nil && stored.GetAnnotations()[requestAnnotation] == request }

	writing, cancel := kube.WithGrace(ctx, writeGrace)
	defer cancel()
	var stored P
	mayExist := false
	err := m.client.Retry(ctx, func() error {
		created, err := resource.Create(writing, wanted, metav1.CreateOptions{DryRun: m.dryRun.Options()})
		if apierrors.IsAlreadyExists(err) {
			mayExist = true
			created, err = resource.Get(writing, wanted.GetName(), metav1.GetOptions{})
		}
		if err == nil {
			stored = created
		}
		mayExist = mayExist || m.client.Transient(err) || writing.Err() != nil
		return err
	})

	if !m.dryRun.Active() && (isOurs(stored) || stored == nil && mayExist) {
		m.made = append(m.made, made{kind, wanted.GetNamespace(), wanted.GetName(), func(ctx context.Context) (err error) {
			if stored == nil {
				if stored, err = find(ctx, m.Service, resource, wanted.GetName()); !isOurs(stored) {
					return err
				}
			}
			_, err = m.deleteExactly(ctx, resource, stored.GetName(), metav1.Preconditions{UID: new(stored.GetUID())}, kube.DryRunNone)
			return err
		}})
	}
	return stored, isOurs(stored), err
}

// undo removes what was made, last first, and adds the outcome to the error that called for it.
func (m *maker) undo(ctx context.Context, cause error) error {
	if len(m.made) == 0 {
		return cause
	}
	ctx, cancel := kube.UndoContext(ctx)
	defer cancel()
	var left []string
	for _, entry := range slices.Backward(m.made) {
		if err := m.takeBack(ctx, entry); err != nil {
			left = append(left, fmt.Sprintf("`%s` (%v)", entry.kind.deleteCommand(entry.namespace, entry.name), err))
		}
	}
	if len(left) > 0 {
		// Not wrapped: a refusal's exit code would promise that nothing had changed.
		return fmt.Errorf("%s; not everything was taken back, so see to %s", cause.Error(), strings.Join(left, " and "))
	}
	return fmt.Errorf("%w; nothing was left behind", cause)
}

func (m *maker) takeBack(ctx context.Context, entry made) (err error) {
	switch entry.kind {
	case ServiceAccountKind:
		err = m.checkUnshared(ctx, entry.namespace, entry.name)
	case NamespaceKind:
		err = m.checkUnshared(ctx, entry.name, "")
	default:
	}
	if err != nil {
		return err
	}
	return entry.remove(ctx)
}

// deleteExactly deletes an object if it still meets the preconditions, and reports whether
// it is gone. One that is gone already counts: the reply to an earlier attempt may be lost.
func (s *Service) deleteExactly(ctx context.Context, resource deleter, name string, only metav1.Preconditions, dryRun kube.DryRun) (bool, error) {
	if dryRun == kube.DryRunClient {
		return true, nil
	}
	err := s.client.Retry(ctx, func() error {
		return resource.Delete(ctx, name, metav1.DeleteOptions{Preconditions: &only, DryRun: dryRun.Options()})
	})
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return true, nil
	case apierrors.IsConflict(err):
		return false, nil
	default:
		return false, err
	}
}
