package tokens

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// The first minor versions of Kubernetes 1 that do these things by default.
const (
	tracksUseSince   = 27
	invalidatesSince = 29
)

// Observer hears what an operation is doing. Calls never overlap, and carry no secret.
type Observer interface {
	// Progress says what the operation is waiting for or has found.
	Progress(text string)
	// Warn says what it could not check or had to leave.
	Warn(text string)
	// Changed reports an object that it removed or edited, or would have in a dry run.
	Changed(Change)
}

// Service carries out token operations on one cluster.
type Service struct {
	client *kube.Client

	observing sync.Mutex
	observer  Observer
}

// NewService makes a Service. It sends no request.
func NewService(client *kube.Client, observer Observer) *Service {
	return &Service{client: client, observer: observer}
}

// Scope says where to look for tokens.
type Scope struct {
	// Namespace is metav1.NamespaceAll for every namespace.
	Namespace string
	// WithBootstrap adds the bootstrap tokens in kube-system.
	WithBootstrap bool
}

func (s Scope) addsKubeSystem() bool {
	return s.WithBootstrap && s.Namespace != metav1.NamespaceSystem && s.Namespace != metav1.NamespaceAll
}

// SpecError says that a request is wrong in itself, whatever the cluster holds.
type SpecError struct{ text string }

func (e *SpecError) Error() string { return e.text }

// RefusedError says that an operation was declined before anything was changed.
type RefusedError struct{ text string }

func (e *RefusedError) Error() string { return e.text }

func refusef(format string, args ...any) error { return &RefusedError{fmt.Sprintf(format, args...)} }

func (s *Service) progressf(format string, args ...any) {
	s.observing.Lock()
	defer s.observing.Unlock()
	s.observer.Progress(fmt.Sprintf(format, args...))
}

func (s *Service) warnf(format string, args ...any) {
	s.observing.Lock()
	defer s.observing.Unlock()
	s.observer.Warn(fmt.Sprintf(format, args...))
}

func (s *Service) changed(change Change) {
	s.observing.Lock()
	defer s.observing.Unlock()
	s.observer.Changed(change)
}

type getter[T any] interface {
	Get(context.Context, string, metav1.GetOptions) (*T, error)
}

// find reads one object, and returns nil if it does not exist.
func find[T any](ctx context.Context, s *Service, resource getter[T], name string) (*T, error) {
	object, err := kube.Fetch(ctx, s.client, func() (*T, error) { return resource.Get(ctx, name, metav1.GetOptions{}) })
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // Absence is an answer here, unlike a failure to read.
	}
	if err != nil {
		return nil, err
	}
	return object, nil
}

func (s *Service) findSecret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	return find(ctx, s, s.client.Core.Secrets(namespace), name)
}

func (s *Service) findAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error) {
	return find(ctx, s, s.client.Core.ServiceAccounts(namespace), name)
}

// serverOlderThan compares minor versions. A server that hides its version counts as current.
func (s *Service) serverOlderThan(ctx context.Context, minor uint) (bool, error) {
	body, err := kube.Fetch(ctx, s.client, func() ([]byte, error) {
		return s.client.Core.RESTClient().Get().AbsPath("/version").SetHeader("Accept", "application/json").Do(ctx).Raw()
	})
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return false, err
	}
	var info version.Info
	_ = json.Unmarshal(body, &info)
	parsed, err := utilversion.ParseGeneric(info.GitVersion)
	return err == nil && parsed.LessThan(utilversion.MajorMinor(1, minor)), nil
}

// serverName returns the server's address without any login in it.
func (s *Service) serverName() string {
	if address, _, err := rest.DefaultServerUrlFor(s.client.Config); err == nil {
		return address.Host
	}
	return "this cluster"
}
