package harness

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/restmapper"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// Patience is how long any one wait may take. It only bounds a failing test, so
// it allows for a badly overloaded machine.
const Patience = 3 * time.Minute

// Env is one test's part of a cluster: a namespace, a pool of nodes and an
// administrator of its own. Nothing is deleted afterwards; it goes with the sandbox.
type Env struct {
	// Shell runs commands as the test's administrator, in its namespace.
	Shell
	// Client has every right, and its requests are not counted.
	Client    kubernetes.Interface
	Namespace string
	// Pool is a label selector for the test's nodes.
	Pool string
	// Sandbox is nil unless the Env is Private.
	Sandbox *sandbox.Sandbox
	// RealLeases, if set before the first node, has every Lease renewed no faster than a kubelet does.
	RealLeases bool

	hurriedPools *sync.Map
	dynamic      dynamic.Interface
	mapper       meta.RESTMapper
}

func newEnv(t testing.TB, cluster *sandbox.Cluster, plugin string) *Env {
	t.Helper()
	admin, err := cluster.NewAdmin()
	check(t, err)
	// The name holds no word of the test's, which an assertion on output could match by accident.
	namespace := strings.Replace(admin.Name, "admin-", "t", 1)
	e := &Env{Namespace: namespace, Pool: poolLabel + "=" + namespace, hurriedPools: &sync.Map{}}
	e.Shell = newShell(t, cluster, admin, namespace, plugin)
	e.Client, err = kubernetes.NewForConfig(cluster.Config())
	check(t, err)
	e.dynamic, err = dynamic.NewForConfig(cluster.Config())
	check(t, err)
	e.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(e.Client.Discovery()))

	_, err = e.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	check(t, err)
	e.Eventually("the default service account", func() bool {
		_, err := e.Client.CoreV1().ServiceAccounts(namespace).Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	t.Cleanup(e.logPodsIfFailed)
	return e
}

// Beside returns another Env on the same cluster, with its own namespace, pool and user.
func (e *Env) Beside() *Env {
	e.T.Helper()
	return newEnv(e.T, e.Cluster, e.Plugin)
}

// Check fails the test if err is not nil.
func (e *Env) Check(err error) {
	e.T.Helper()
	check(e.T, err)
}

// Eventually waits until the condition holds; what completes "waiting for ...".
func (e *Env) Eventually(what string, condition func() bool) {
	e.T.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; !condition(); pause = min(pause*3/2, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			e.T.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

// DoubleDeadline is for a command that must time out at some point of its work, which on a busy machine it
// may not reach. It calls try with 2 s, 4 s and so on, until that reports that the command got far enough.
func (e *Env) DoubleDeadline(what string, try func(deadline string) bool) {
	e.T.Helper()
	deadline := time.Second
	e.Eventually("a deadline to pass "+what, func() bool {
		deadline *= 2
		return try(deadline.String())
	})
}

// MeasureLag returns what tells the longest that the machine has kept the test waiting from now on.
// That bounds how exact the test's own times are.
func (e *Env) MeasureLag() func() time.Duration {
	const interval = 50 * time.Millisecond
	var lag atomic.Int64
	go func(ctx context.Context) {
		for ctx.Err() == nil {
			asleep := time.Now()
			time.Sleep(interval)
			lag.Store(max(lag.Load(), int64(time.Since(asleep)-interval)))
		}
	}(e.T.Context())
	return func() time.Duration { return time.Duration(lag.Load()) }
}

// Add creates built-in objects of any kind, in the test's namespace unless they
// name another, and updates each with the server's answer.
func (e *Env) Add(objects ...runtime.Object) {
	e.T.Helper()
	for _, object := range objects {
		kinds, _, err := scheme.Scheme.ObjectKinds(object)
		e.Check(err)
		mapping, err := e.mapper.RESTMapping(kinds[0].GroupKind(), kinds[0].Version)
		e.Check(err)
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		e.Check(err)
		body := &unstructured.Unstructured{Object: content}
		body.SetGroupVersionKind(kinds[0])
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace && body.GetNamespace() == "" {
			body.SetNamespace(e.Namespace)
		}
		created, err := e.dynamic.Resource(mapping.Resource).Namespace(body.GetNamespace()).Create(e.T.Context(), body, metav1.CreateOptions{})
		e.Check(err)
		e.Check(runtime.DefaultUnstructuredConverter.FromUnstructured(created.Object, object))
	}
}

// Apply applies a manifest with kubectl. Its pods need NodeSelector or a node's name.
func (e *Env) Apply(manifest string) {
	e.T.Helper()
	e.WithStdin(manifest).Kubectl("apply", "--validate=false", "-f", "-").WantExit(0)
}

// AtLeast reports whether the server is Kubernetes 1.minor or later.
func (e *Env) AtLeast(minor uint) bool {
	e.T.Helper()
	info, err := e.Client.Discovery().ServerVersion()
	e.Check(err)
	server, err := version.ParseGeneric(info.GitVersion)
	e.Check(err)
	return server.Minor() >= minor
}

func (e *Env) logPodsIfFailed() {
	if !e.T.Failed() {
		return
	}
	// The test's own context has ended by now.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	pods, err := e.Client.CoreV1().Pods(e.Namespace).List(ctx, metav1.ListOptions{Limit: 40})
	if err != nil || len(pods.Items) == 0 {
		return
	}
	var table strings.Builder
	for _, pod := range pods.Items {
		fmt.Fprintf(&table, "\n%s node=%s phase=%s ready=%t terminating=%t",
			pod.Name, pod.Spec.NodeName, pod.Status.Phase, IsReady(&pod), pod.DeletionTimestamp != nil)
	}
	e.T.Logf("pods in %s:%s", e.Namespace, &table)
}
