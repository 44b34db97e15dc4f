package standin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// Reboot restarts a machine, and shows of it what a real kubelet does. The delays follow each
// other, in the order of the fields.
type Reboot struct {
	// DownIn is how long the machine goes on running.
	DownIn time.Duration
	// QuietFor is how long the only sign that it is down is that its Lease is not renewed.
	QuietFor time.Duration
	// UpIn, if not zero, is how long the node and its pods then show as unready. A real reboot gets
	// this far only if it takes about 50 s.
	UpIn time.Duration
	// PostsIn is how long the Lease is fresh again before one update brings Ready and the new boot ID.
	PostsIn time.Duration
	// StaleFor is how long the pods that stayed, such as daemons and mirror pods, keep their old status.
	StaleFor time.Duration
	// PodsIn is how long they then show as terminated, until their containers have restarted.
	PodsIn time.Duration

	// Broken picks the pods that stay unready until Env.SetReady.
	Broken func(*corev1.Pod) bool
	// Registers has the Node deleted for the time of UpIn, and created anew by the same machine.
	Registers bool
	// NewMachine has another machine take over the Node, with its own machine ID and system UUID.
	NewMachine bool
	// Node edits the spec and the status with which the node comes back.
	Node harness.NodeOption
	// Wait makes COMMAND exit when all this is over. Otherwise it exits at once.
	Wait bool
	// Once makes COMMAND safe to repeat: a later run for a node only waits for the first.
	Once bool
}

// Start returns the COMMAND that reboots a node.
func (r Reboot) Start(e *harness.Env) *Program {
	e.T.Helper()
	if r.Once {
		return StartProgram(e, r.Wait, Once(r.Do))
	}
	return StartProgram(e, r.Wait, r.Do)
}

// Do is the Work of a reboot.
func (r Reboot) Do(ctx context.Context, e *harness.Env, name string) error {
	if err := sleep(ctx, r.DownIn); err != nil {
		return err
	}
	var before state
	if err := before.read(ctx, e); err != nil {
		return err
	}
	node, err := e.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	m := &machine{Reboot: r, ctx: ctx, e: e, node: node, pods: before.pods.On(name)}
	return inOrder(
		m.stop,
		pause(ctx, r.QuietFor), m.goMissing,
		pause(ctx, r.UpIn), m.renewLease,
		pause(ctx, r.PostsIn), m.postStatus,
		pause(ctx, r.StaleFor), m.eachPod(m.terminate),
		pause(ctx, r.PodsIn), m.eachPod(m.restart),
	)
}

// machine is one reboot under way. Its node and pods are as they were when it went down.
type machine struct {
	Reboot
	ctx  context.Context
	e    *harness.Env
	node *corev1.Node
	pods harness.Pods
}

func (m *machine) stop() error { return m.e.StopKubelet(m.ctx, m.node.Name) }

func (m *machine) goMissing() error {
	switch {
	case m.Registers:
		return m.e.Client.CoreV1().Nodes().Delete(m.ctx, m.node.Name, metav1.DeleteOptions{})
	case m.UpIn > 0:
		return errors.Join(m.e.MarkUnreachable(m.ctx, m.node.Name), m.eachPod(m.makeUnready)())
	}
	return nil
}

func (m *machine) renewLease() error {
	if m.Registers {
		return nil
	}
	return m.e.RenewLease(m.ctx, m.node)
}

func (m *machine) postStatus() error {
	if m.Registers {
		node := freshNode(m.e, m.node, m.node.Name)
		node.Status.NodeInfo = m.node.Status.NodeInfo
		m.boot(node)
		return m.e.Register(m.ctx, node)
	}
	nodes := m.e.Client.CoreV1().Nodes()
	patience := retry.DefaultRetry
	patience.Steps = 100
	return retry.RetryOnConflict(patience, func() error {
		node, err := nodes.Get(m.ctx, m.node.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		booted := node.DeepCopy()
		m.boot(booted)
		if m.Node != nil {
			node.Spec = booted.Spec
			if node, err = nodes.Update(m.ctx, node, metav1.UpdateOptions{}); err != nil {
				return err
			}
			booted.ResourceVersion = node.ResourceVersion
		}
		_, err = nodes.UpdateStatus(m.ctx, booted, metav1.UpdateOptions{})
		return err
	})
}

func (m *machine) boot(node *corev1.Node) {
	delete(node.Labels, sandbox.DeadKubeletLabel)
	info := &node.Status.NodeInfo
	info.BootID = string(uuid.NewUUID())
	if m.NewMachine {
		info.MachineID, info.SystemUUID = string(uuid.NewUUID()), string(uuid.NewUUID())
	}
	for i, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			node.Status.Conditions[i] = harness.KubeletReady()
		}
	}
	if m.Node != nil {
		m.Node(node)
	}
}

// eachPod leaves out a pod that has landed on the node since, which has nothing to restart.
func (m *machine) eachPod(change func(*corev1.Pod) error) func() error {
	return func() error {
		var s state
		err := s.read(m.ctx, m.e)
		for _, pod := range s.pods.Live().Where(isUnfinished) {
			if slices.ContainsFunc(m.pods, func(old corev1.Pod) bool { return old.UID == pod.UID }) {
				err = errors.Join(err, change(&pod))
			}
		}
		return err
	}
}

func (m *machine) makeUnready(pod *corev1.Pod) error {
	return errors.Join(
		setProbe(m.ctx, m.e, pod.Name, false),
		patchPod(m.ctx, m.e, pod.Name, readyCondition(corev1.ConditionFalse), "status"),
	)
}

func (m *machine) terminate(pod *corev1.Pod) error {
	// The API server lets no other container leave the state.
	if pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		return m.makeUnready(pod)
	}
	state := fmt.Sprintf(`"terminated":{"reason":"Unknown","exitCode":255,"finishedAt":%q}`, now())
	return errors.Join(m.makeUnready(pod), m.setContainer(pod, 0, state))
}

func (m *machine) restart(pod *corev1.Pod) error {
	return errors.Join(
		m.setContainer(pod, 1, fmt.Sprintf(`"running":{"startedAt":%q}`, now())),
		setProbe(m.ctx, m.e, pod.Name, m.Broken == nil || !m.Broken(pod)),
	)
}

func (m *machine) setContainer(pod *corev1.Pod, restarts int32, state string) error {
	running := restarts > 0
	for _, status := range pod.Status.ContainerStatuses {
		restarts += status.RestartCount
	}
	container := pod.Spec.Containers[0]
	return patchPod(m.ctx, m.e, pod.Name, fmt.Sprintf(`{"status":{"containerStatuses":[
		{"name":%q,"image":%q,"imageID":"","ready":%t,"restartCount":%d,"state":{%s}}]}}`,
		container.Name, container.Image, running, restarts, state), "status")
}

func setProbe(ctx context.Context, e *harness.Env, pod string, passes bool) error {
	return patchPod(ctx, e, pod, fmt.Sprintf(`{"metadata":{"annotations":{%q:"%t"}}}`, sandbox.ReadyAnnotation, passes))
}
