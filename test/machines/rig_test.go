//go:build machines

package machines

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const (
	// image is the only one that the machines have.
	image = "example.invalid/busybox:1"
	// patience allows for a few reboots of an emulated machine on a busy host.
	patience = 15 * time.Minute
)

// rig is one test's use of the two machines. The tests take turns.
type rig struct {
	*harness.Env
	a, b *machine
	// token is the bootstrap token with which the machines joined.
	token string
}

func startRig(t *testing.T) rig {
	e := harness.Shared(t)
	manifest, err := os.ReadFile("cluster.yaml")
	e.Check(err)
	e.Apply(string(manifest))
	token := strings.TrimSpace(e.Ops("tokens", "create", "--type", "bootstrap", "-o", "token").WantExit(0).Stdout)
	flags := accelerator(t)
	return rig{Env: e, a: newMachine(e, 1, token, flags), b: newMachine(e, 2, token, flags), token: token}
}

func (r rig) machines() []*machine { return []*machine{r.a, r.b} }

// run gives a test a namespace, and both machines in service, whatever the last test left.
func (r rig) run(t *testing.T, name string, test func(*testing.T, rig)) {
	t.Run(name, func(t *testing.T) {
		r.Env = harness.Shared(t)
		defer r.cleanUp()
		r.a.powerOn(r.Env)
		r.b.powerOn(r.Env)
		r.await("both nodes and their kube-proxy", func() bool {
			proxies := r.podsIn(metav1.NamespaceSystem, "app=kube-proxy")
			return len(proxies.Ready()) == 2 && r.isReady(r.a) && r.isReady(r.b)
		})
		r.await("the last test's pods to go", func() bool { return len(r.podsIn(metav1.NamespaceAll, "app,app!=kube-proxy")) == 0 })
		r.Ops("uncordon", r.a.name, r.b.name).WantExit(0)
		r.Kubectl("patch", "serviceaccount", "default", "-p", `{"automountServiceAccountToken": false}`).WantExit(0)
		test(t, r)
	})
}

func (r rig) cleanUp() {
	if r.T.Failed() {
		r.a.logDiagnosis(r.T)
		r.b.logDiagnosis(r.T)
	}
	r.Kubectl("delete", "deployments,services,pdb", "--all", "--cascade=orphan")
	r.Kubectl("delete", "replicasets,pods", "--all", "--grace-period=1", "--wait=false")
}

func (r rig) await(what string, condition func() bool) {
	r.T.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(500 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.T.Fatalf("gave up waiting for %s", what)
		}
	}
}

// start runs kubectl ops in the background, with the machines' patience.
func (r rig) start(args ...string) *harness.Process {
	r.T.Helper()
	process := r.Start(args...)
	process.Patience = patience
	return process
}

func (r rig) podsIn(namespace, selector string) harness.Pods {
	pods, err := r.Client.CoreV1().Pods(namespace).List(r.T.Context(), metav1.ListOptions{LabelSelector: selector})
	r.Check(err)
	return pods.Items
}

func (r rig) isReady(m *machine) bool {
	for _, condition := range r.GetNode(m.name).Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

func (r rig) bootID(m *machine) string { return r.GetNode(m.name).Status.NodeInfo.BootID }

// app describes a web server that exits at once on SIGTERM. It is ready while it has the file /tmp/ready.
func (r rig) app(name string, replicas int) *harness.Workload {
	return r.Deployment(name, replicas).Template(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.NodeSelector = nil
		server := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/server"}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "server", VolumeSource: server}}
		pod.Spec.Containers[0] = corev1.Container{
			Name: "main", Image: image, VolumeMounts: []corev1.VolumeMount{{Name: "server", MountPath: "/server"}},
			Command: []string{"sh", "-c", "trap 'exit 0' TERM; touch /tmp/ready; /server & wait"},
			ReadinessProbe: &corev1.Probe{
				ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt(80)}},
				PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 1,
			},
		}
	})
}

// place creates an app on the first machine. Workload.On is of no use: a real kubelet rejects its pods.
func (r rig) place(app *harness.Workload) *harness.Workload {
	r.Kubectl("cordon", r.b.name).WantExit(0)
	app.Create()
	r.Kubectl("uncordon", r.b.name).WantExit(0)
	return app
}

// preStop makes an app serve for five seconds after its eviction.
func preStop(pod *corev1.PodTemplateSpec) {
	sleep := &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: sleep}
}

// expose gives the app a NodePort, and returns the port and path once both machines answer there.
func (r rig) expose(app *harness.Workload) string {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: app.Name}, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeNodePort, Selector: app.Selector().MatchLabels, Ports: []corev1.ServicePort{{Port: 80}},
	}}
	r.Add(service)
	path := fmt.Sprintf(":%d/ready", service.Spec.Ports[0].NodePort)
	r.await("the NodePort", func() bool { return answers("http://"+r.a.address+path) && answers("http://"+r.b.address+path) })
	return path
}
