package standin

import (
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// GroupLabel is what a budget over several workloads selects by.
const GroupLabel = "group"

// Shards is a database as Altinity's operator runs ClickHouse: a StatefulSet of one pod for each
// shard, NAME-0 and so on, under one budget with maxUnavailable: 1.
type Shards struct {
	Name string
	// Nodes has a node for each shard.
	Nodes []string
	// Delay is how long admission takes over a new pod. While a pod is missing, the budget expects one fewer.
	Delay time.Duration
}

// Start returns the StatefulSets, whose replacements take a second to start.
func (s Shards) Start(e *harness.Env) []*harness.Workload {
	e.T.Helper()
	shards := make([]*harness.Workload, len(s.Nodes))
	for i, node := range s.Nodes {
		shards[i] = e.StatefulSet(fmt.Sprint(s.Name, "-", i), 1).On(node).Label(GroupLabel, s.Name).StartsIn(time.Second)
	}
	e.Create(shards...)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{GroupLabel: s.Name}}
	e.AddBudget(s.Name, policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: harness.Amount("1")})
	e.AdmitPods(s.Name+".example.com", func(request *admissionv1.AdmissionRequest) *metav1.Status {
		if strings.HasPrefix(request.Name, s.Name+"-") && !isDryRun(request) {
			time.Sleep(s.Delay)
		}
		return nil
	})
	return shards
}

// Tighten has the namespace enforce the Pod Security level "baseline" from now on. The pods that it
// would refuse, such as those with a host port, go on running.
func Tighten(e *harness.Env) {
	e.T.Helper()
	const patch = `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"baseline"}}}`
	_, err := e.Client.CoreV1().Namespaces().
		Patch(e.T.Context(), e.Namespace, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	e.Check(err)
	e.Eventually("admission to refuse a pod", func() bool { return e.TryPod(corev1.PodSpec{HostNetwork: true}) != nil })
}
