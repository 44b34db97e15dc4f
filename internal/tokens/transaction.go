package tokens

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// writeGrace lets a create that is under way finish after a signal. Cut off, it could
// still take effect just after the rollback has looked for it.
const writeGrace = time.Second

// transaction creates a token and what it needs, and remembers how to delete them again.
type transaction struct {
	*Cluster
	Spec
	// undo deletes one object each. Its error names the command that would, and the cause.
	undo []func(context.Context) error
}

// createOnce creates an object exactly once, however many replies are lost. If someone
// else's object has the name, it returns that and false.
func createOnce[T any, P object[T]](
	ctx context.Context, tx *transaction, kind token.ObjectKind, in resource[T], wanted P,
) (stored P, ours bool, err error) {
	namespace, name, request := wanted.GetNamespace(), wanted.GetName(), rand.Text()
	wanted.SetAnnotations(labels.Merge(wanted.GetAnnotations(), labels.Set{token.RequestAnnotation: request}))
	isOurs := func() bool { return stored != nil && stored.GetAnnotations()[token.RequestAnnotation] == request }

	writing, cancel := kube.WithGrace(ctx, writeGrace)
	defer cancel()
	mayExist := false
	err = tx.Retry(ctx, func() error {
		if tx.DryRun == kube.DryRunClient {
			stored = wanted
			return nil
		}
		created, err := in.Create(writing, wanted, metav1.CreateOptions{DryRun: tx.DryRun.Options()})
		if apierrors.IsAlreadyExists(err) {
			mayExist = true
			created, err = in.Get(writing, name, metav1.GetOptions{})
		}
		if err == nil {
			stored = created
		}
		mayExist = mayExist || tx.Transient(err) || writing.Err() != nil
		return err
	})
	// A token's Secret is announced once the token is delivered.
	if isOurs() && kind != token.SecretKind {
		tx.ObjectChanged(Change{Created, kind, namespace, name, ""})
	}

	if !tx.DryRun.Active() && (isOurs() || stored == nil && mayExist) {
		// The garbage collector deletes what the token's Secret owns.
		owned := len(wanted.GetOwnerReferences()) > 0
		tx.undo = append(tx.undo, func(ctx context.Context) (err error) {
			if !owned {
				err = tx.checkUnshared(ctx, kind)
			}
			if err == nil && stored == nil {
				stored, err = getIfExists(ctx, tx.Cluster, in, name)
			}
			if err == nil && isOurs() {
				_, err = deleteIf(ctx, tx.Cluster, in, name, stored.GetUID(), nil)
			}
			if err == nil || owned {
				return nil
			}
			return fmt.Errorf("`%s` (%w)", kind.Named(name).DeleteCommand(namespace), err)
		})
	}
	return stored, isOurs(), err
}

// createNew is createOnce for an object whose name must be free.
func createNew[T any, P object[T]](
	ctx context.Context, tx *transaction, kind token.ObjectKind, in resource[T], wanted P,
) (P, error) {
	switch stored, ours, err := createOnce(ctx, tx, kind, in, wanted); {
	case err != nil:
		return nil, fmt.Errorf("cannot create %s: %w", kind.Named(wanted.GetName()), err)
	case !ours:
		return nil, Refusef("%s exists already", kind.Named(wanted.GetName()))
	default:
		return stored, nil
	}
}

// checkUnshared fails if another job has meanwhile made a token in the account or the namespace that we made.
func (tx *transaction) checkUnshared(ctx context.Context, kind token.ObjectKind) (err error) {
	var others []*token.Token
	switch kind {
	case token.ServiceAccountKind:
		others, err = tx.workingTokens(ctx, tx.Namespace, tx.ServiceAccount)
	case token.NamespaceKind:
		others, err = tx.workingTokens(ctx, tx.Namespace, "")
	}
	if len(others) > 0 {
		return fmt.Errorf("secret/%s now depends on it", others[0].Name)
	}
	return err
}

// rollBack deletes the created objects, last first, and adds the outcome to cause.
func (tx *transaction) rollBack(ctx context.Context, cause error) error {
	if len(tx.undo) == 0 {
		return cause
	}
	slices.Reverse(tx.undo)
	if left := tx.deleteAll(ctx); left != "" {
		// Not wrapped: a refusal's exit code would promise that nothing had changed.
		return fmt.Errorf("%v; not everything was taken back, so see to %s", cause, left)
	}
	return fmt.Errorf("%w; nothing was left behind", cause)
}

// deleteAll deletes the created objects even after ctx has ended, and says how to delete those that stay.
func (tx *transaction) deleteAll(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.UndoTime)
	defer cancel()
	var left []string
	for _, undo := range tx.undo {
		if err := undo(ctx); err != nil {
			left = append(left, err.Error())
		}
	}
	return strings.Join(left, " and ")
}

// ensureAccount returns the service account that a new token is for, making it if the spec allows.
func (tx *transaction) ensureAccount(ctx context.Context) (token.Account, error) {
	namespace, name := tx.Namespace, tx.ServiceAccount
	account, err := tx.getAccount(ctx, namespace, name)
	switch {
	case err != nil:
	case account == nil && tx.CreateAccount:
		account, err = tx.createAccount(ctx)
	case account == nil:
		err = fmt.Errorf("serviceaccount/%s does not exist in namespace %s; check -n, "+
			"or make it with `kubectl ops tokens create %[1]s -n %[2]s --create-service-account`", name, namespace)
	case tx.predecessor == nil && account.Annotations[token.RequestAnnotation] != "" &&
		len(account.OwnerReferences) > 0:
		err = Refusef("serviceaccount/%s is temporary, and is deleted with secret/%s; rotate that token, "+
			"or create one with roles of its own", name, account.OwnerReferences[0].Name)
	case account.DeletionTimestamp != nil:
		err = fmt.Errorf("serviceaccount/%s in namespace %s is being deleted", name, namespace)
	}
	if err != nil {
		return token.Account{}, err
	}
	return token.Account{Name: name, UID: account.UID}, nil
}

func (tx *transaction) createAccount(ctx context.Context) (*corev1.ServiceAccount, error) {
	// A role within one namespace may not read it, and could not make it either.
	_, err := get(ctx, tx.Cluster, tx.Core.Namespaces(), tx.Namespace)
	if apierrors.IsNotFound(err) {
		var ours bool
		_, ours, err = createOnce(ctx, tx, token.NamespaceKind, tx.Core.Namespaces(),
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tx.Namespace}})
		if ours && tx.DryRun == kube.DryRunServer {
			tx.Warnf("the server cannot check objects in a namespace that does not exist yet")
			tx.DryRun = kube.DryRunClient
		}
	} else {
		err = kube.IgnoreForbidden(err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot create namespace %s: %w", tx.Namespace, err)
	}
	account, _, err := createOnce(ctx, tx, token.ServiceAccountKind, tx.Core.ServiceAccounts(tx.Namespace),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: tx.Namespace, Name: tx.ServiceAccount}})
	if err != nil {
		return nil, fmt.Errorf("cannot create serviceaccount/%s: %w", tx.ServiceAccount, err)
	}
	return account, nil
}
