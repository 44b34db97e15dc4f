package tokens

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// writeGrace lets a create that is under way finish after a signal. Cut off, it could
// still take effect just after the rollback has looked for it.
const writeGrace = time.Second

// transaction creates objects, and remembers them so that a failure can delete them again.
type transaction struct {
	*Client
	dryRun  kube.DryRun
	created []createdObject
}

type createdObject struct {
	kind            token.ObjectKind
	namespace, name string
	// owned is set if the garbage collector deletes it along with the token's Secret.
	owned  bool
	remove func(context.Context) error
}

type object[T any] interface {
	*T
	metav1.Object
}

type creator[T any] interface {
	getter[T]
	deleter
	Create(context.Context, *T, metav1.CreateOptions) (*T, error)
}

// createOnce creates an object exactly once, however many replies are lost. If someone
// else's object has the name, it returns that and false.
func createOnce[T any, P object[T]](
	ctx context.Context, tx *transaction, kind token.ObjectKind, resource creator[T], wanted P,
) (P, bool, error) {
	if tx.dryRun == kube.DryRunClient {
		return wanted, true, nil
	}
	request := rand.Text()
	annotations := wanted.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[token.RequestAnnotation] = request
	wanted.SetAnnotations(annotations)
	isOurs := func(stored P) bool {
		return stored != nil && stored.GetAnnotations()[token.RequestAnnotation] == request
	}

	writing, cancel := kube.WithGrace(ctx, writeGrace)
	defer cancel()
	var stored P
	mayExist := false
	err := tx.kube.Retry(ctx, func() error {
		created, err := resource.Create(writing, wanted, metav1.CreateOptions{DryRun: tx.dryRun.Options()})
		if apierrors.IsAlreadyExists(err) {
			mayExist = true
			created, err = resource.Get(writing, wanted.GetName(), metav1.GetOptions{})
		}
		if err == nil {
			stored = created
		}
		mayExist = mayExist || tx.kube.Transient(err) || writing.Err() != nil
		return err
	})

	if !tx.dryRun.Active() && (isOurs(stored) || stored == nil && mayExist) {
		tx.created = append(tx.created, createdObject{kind, wanted.GetNamespace(), wanted.GetName(),
			len(wanted.GetOwnerReferences()) > 0, func(ctx context.Context) (err error) {
				if stored == nil {
					stored, err = getIfExists(ctx, tx.Client, resource, wanted.GetName())
					if !isOurs(stored) {
						return err
					}
				}
				_, err = tx.deleteIf(ctx, resource, stored.GetName(), metav1.Preconditions{UID: new(stored.GetUID())},
					kube.DryRunNone)
				return err
			}})
	}
	return stored, isOurs(stored), err
}

// createNew is createOnce for an object whose name must be free.
func createNew[T any, P object[T]](
	ctx context.Context, tx *transaction, kind token.ObjectKind, resource creator[T], wanted P,
) (P, error) {
	stored, ours, err := createOnce(ctx, tx, kind, resource, wanted)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot create %s: %w", kind.Ref(wanted.GetName()), err)
	case !ours:
		return nil, refusef("%s exists already", kind.Ref(wanted.GetName()))
	}
	return stored, nil
}

// rollBack deletes the created objects, last first, and adds the outcome to cause.
func (tx *transaction) rollBack(ctx context.Context, cause error) error {
	if len(tx.created) == 0 {
		return cause
	}
	if left := tx.deleteAll(ctx, slices.Backward(tx.created)); len(left) > 0 {
		// Not wrapped: a refusal's exit code would promise that nothing had changed.
		return fmt.Errorf("%s; not everything was taken back, so see to %s", cause.Error(), strings.Join(left, " and "))
	}
	return fmt.Errorf("%w; nothing was left behind", cause)
}

// deleteAll deletes created objects even after ctx has ended. For each that stays, it returns the
// command that deletes it and the cause.
func (tx *transaction) deleteAll(ctx context.Context, objects iter.Seq2[int, createdObject]) (left []string) {
	ctx, cancel := kube.UndoContext(ctx)
	defer cancel()
	for _, entry := range objects {
		if err := tx.deleteCreated(ctx, entry); err != nil && !entry.owned {
			left = append(left, fmt.Sprintf("`%s` (%v)", entry.kind.DeleteCommand(entry.namespace, entry.name), err))
		}
	}
	return left
}

// deleteCreated leaves an account or a namespace in which another job has meanwhile made a token.
func (tx *transaction) deleteCreated(ctx context.Context, entry createdObject) (err error) {
	var others []*token.Token
	switch {
	case entry.kind == token.ServiceAccountKind && !entry.owned:
		others, err = tx.workingTokens(ctx, entry.namespace, entry.name)
	case entry.kind == token.NamespaceKind:
		others, err = tx.workingTokens(ctx, entry.name, "")
	}
	switch {
	case err != nil:
		return err
	case len(others) > 0:
		return fmt.Errorf("secret/%s now depends on it", others[0].Name)
	}
	return entry.remove(ctx)
}

// ensureAccount returns the service account that a new token is for, making it if the spec allows.
func (tx *transaction) ensureAccount(ctx context.Context, spec Spec) (token.Account, error) {
	account, err := tx.getAccount(ctx, spec.Namespace, spec.ServiceAccount)
	switch {
	case err != nil:
		return token.Account{}, err
	case account == nil && !spec.CreateAccount:
		return token.Account{}, fmt.Errorf("serviceaccount/%s does not exist in namespace %s; check -n, "+
			"or make it with `kubectl ops tokens create %[1]s -n %[2]s --create-service-account`",
			spec.ServiceAccount, spec.Namespace)
	case account == nil:
		account, err = tx.createAccount(ctx, spec)
		if err != nil {
			return token.Account{}, err
		}
	case spec.predecessor == nil && account.Annotations[token.RequestAnnotation] != "" &&
		len(account.OwnerReferences) > 0:
		return token.Account{},
			refusef("serviceaccount/%s is temporary, and is deleted with secret/%s; rotate that token, "+
				"or create one with roles of its own", account.Name, account.OwnerReferences[0].Name)
	case account.DeletionTimestamp != nil:
		return token.Account{},
			fmt.Errorf("serviceaccount/%s in namespace %s is being deleted", spec.ServiceAccount, spec.Namespace)
	}
	return token.Account{Name: account.Name, UID: account.UID}, nil
}

func (tx *transaction) createAccount(ctx context.Context, spec Spec) (*corev1.ServiceAccount, error) {
	if err := tx.createNamespace(ctx, spec.Namespace); err != nil {
		return nil, fmt.Errorf("cannot create namespace %s: %w", spec.Namespace, err)
	}
	account, ours, err := createOnce(ctx, tx, token.ServiceAccountKind, tx.kube.Core.ServiceAccounts(spec.Namespace),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: spec.ServiceAccount}})
	if err != nil {
		return nil, fmt.Errorf("cannot create serviceaccount/%s: %w", spec.ServiceAccount, err)
	}
	if ours {
		tx.changed(Created, token.ServiceAccountKind, spec.Namespace, account.Name, "")
	}
	return account, nil
}

func (tx *transaction) createNamespace(ctx context.Context, name string) error {
	namespaces := tx.kube.Core.Namespaces()
	// A role within one namespace may not read it, and could not make it either.
	if existing, err := getIfExists(ctx, tx.Client, namespaces, name); existing != nil || apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return err
	}
	_, ours, err := createOnce(ctx, tx, token.NamespaceKind, namespaces, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: name},
	})
	if ours {
		tx.changed(Created, token.NamespaceKind, "", name, "")
	}
	if ours && tx.dryRun == kube.DryRunServer {
		tx.warnf("the server cannot check objects in a namespace that does not exist yet")
		tx.dryRun = kube.DryRunClient
	}
	return err
}

// workingTokens returns those that we made for an account, or in the whole namespace if account is empty.
func (c *Client) workingTokens(ctx context.Context, namespace, account string) ([]*token.Token, error) {
	filter := Filter{ServiceAccount: account, Statuses: []token.Status{token.Valid}}
	listing, err := c.listTokens(ctx, Scope{Namespace: namespace}, filter, false)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether another token depends on it: %w", err)
	}
	// Before 1.24 every account comes with a token, which has no record.
	return slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool { return tok.Record.Version == 0 }), nil
}
