// Package sandbox runs a throw-away Kubernetes cluster on loopback ports: real
// etcd, kube-apiserver, kube-controller-manager and kube-scheduler, with kwok
// in place of the kubelets. It never reads the user's kubeconfig.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/kubectl-ops/kubectl-ops/test/provision"
)

// The annotations that steer a simulated pod; stages.yaml explains them.
const (
	StartAnnotation = "sandbox/start"
	StopAnnotation  = "sandbox/stop"
	ReadyAnnotation = "sandbox/ready"
)

// DeadKubeletLabel, on a node, makes kwok leave that node and its pods alone.
const DeadKubeletLabel = "sandbox/dead-kubelet"

// startTimeout is far above the usual few seconds, for overloaded machines.
const startTimeout = 5 * time.Minute

// Options vary the control plane. The zero value suits most tests.
type Options struct {
	// TokenCleaner runs the controller that deletes expired bootstrap tokens.
	TokenCleaner bool
	// APIServerFlags come last, so they override the sandbox's own.
	APIServerFlags []string
	// ControllerManagerFlags do the same.
	ControllerManagerFlags []string
	// KubeletNetwork is the CIDR of real kubelets, which the API server calls for a pod's log.
	KubeletNetwork string
}

// Sandbox is a Cluster together with the processes that serve it.
type Sandbox struct {
	Cluster

	options            Options
	client             kubernetes.Interface
	etcdPath, kwokPath string
	ports              ports
	etcd, apiServer    *process
	controllers        []*process
	serviceProxy       *http.Server
}

// Start installs any missing program and returns once the controllers are at work.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	s := &Sandbox{options: options}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the sandbox: %w", err), s.Stop())
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) error {
	provisioner, err := provision.FromEnvironment()
	if err != nil {
		return err
	}
	if s.Bin, err = provisioner.Kubernetes(ctx); err != nil {
		return err
	}
	if s.etcdPath, err = provisioner.Program(ctx, "etcd"); err != nil {
		return err
	}
	if s.kwokPath, err = provisioner.Program(ctx, "kwok"); err != nil {
		return err
	}
	s.options.APIServerFlags = append(versionFlags(provisioner), s.options.APIServerFlags...)
	if err := s.ports.reserve(provisioner.Cache); err != nil {
		return err
	}
	s.Server = fmt.Sprintf("https://127.0.0.1:%d", s.ports.apiServer)
	if s.Dir, err = os.MkdirTemp("", "kubectl-ops-sandbox-"); err != nil {
		return err
	}
	if err := s.writeFiles(); err != nil {
		return err
	}
	if s.client, err = kubernetes.NewForConfig(s.Config()); err != nil {
		return err
	}
	if err := s.startServiceProxy(); err != nil {
		return err
	}
	if s.etcd, err = s.launch(s.etcdPath, s.etcdFlags()); err != nil {
		return err
	}
	if err := s.StartAPIServer(ctx); err != nil {
		return err
	}
	return s.publishClusterInfo(ctx)
}

// StopAPIServer kills the API server, as a crash would. etcd keeps the state.
func (s *Sandbox) StopAPIServer() {
	s.apiServer.kill()
	s.apiServer = nil
}

// StartAPIServer starts a stopped API server on its old port. The controllers
// start afresh with it, as they do after losing their leases; left running, their
// informers would back off for up to a minute.
func (s *Sandbox) StartAPIServer(ctx context.Context) (err error) {
	s.stopControllers()
	proxy := []string{"HTTPS_PROXY=http://" + s.serviceProxy.Addr, "NO_PROXY=" + s.options.KubeletNetwork}
	if s.apiServer, err = s.launch(s.Program("kube-apiserver"), s.apiServerFlags(), proxy...); err != nil {
		return err
	}
	err = s.await(ctx, "the API server", func(ctx context.Context) error {
		return s.client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
	if err != nil {
		return err
	}
	return s.startControllers(ctx)
}

// Stop ends every process and removes the sandbox's files.
func (s *Sandbox) Stop() error {
	s.stopControllers()
	s.StopAPIServer()
	s.etcd.kill()
	s.ports.release()
	if s.serviceProxy != nil {
		_ = s.serviceProxy.Close() // only its listener could fail to close
	}
	return os.RemoveAll(s.Dir)
}

func (s *Sandbox) stopControllers() {
	for _, controller := range s.controllers {
		controller.kill()
	}
	s.controllers = nil
}

// await repeats check until it passes, and gives up early if a process has died.
func (s *Sandbox) await(ctx context.Context, what string, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		for _, p := range append([]*process{s.etcd, s.apiServer}, s.controllers...) {
			if err := p.died(); err != nil {
				return false, err
			}
		}
		last = check(ctx)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, errors.Join(err, last))
	}
	return nil
}
