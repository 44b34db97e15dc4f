package soak

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/history"
)

// Mishap is something that happens to a roll while it runs.
type Mishap string

// What happens to the process.
const (
	Kill      Mishap = "kill -9"
	Interrupt Mishap = "Ctrl-C"
	Deadline  Mishap = "--timeout"
	Pause     Mishap = "SIGSTOP"
	Silence   Mishap = "silent connections"
)

// What a second person does.
const (
	Stop Mishap = "roll stop"
	// SecondRoll starts the same roll while the first is running, and Takeover while it is paused.
	SecondRoll Mishap = "second roll"
	Takeover   Mishap = "takeover"
	// Cordon and Uncordon are kubectl's, and Hold is the plugin's cordon with a reason.
	Cordon      Mishap = "kubectl cordon"
	Uncordon    Mishap = "kubectl uncordon"
	Hold        Mishap = "cordon with a reason"
	SecondDrain Mishap = "second drain"
)

// rollThrough runs the roll once, and reports whether the mishap came before its end.
func (n *night) rollThrough(mishap Mishap) (happened bool) {
	n.T.Helper()
	if mishap == Deadline {
		roll := n.start(0, "--timeout="+(500*time.Millisecond+n.dice.upTo(4*time.Second)).String())
		roll.Run.Excuse(history.TimedOut)
		return n.wait(roll).Code == history.TimedOut
	}
	roll := n.start(n.someWrite())
	if mishap == Uncordon {
		// With a write held back, the roll cannot be past its last look at the node.
		roll.Midway(func() { happened = slices.ContainsFunc(n.workers, n.person.Uncordon) })
		if happened {
			roll.Run.Excuse(history.Failed)
		}
	} else if roll.Midway(func() {}) {
		time.Sleep(pick(n.dice, 0, n.dice.upTo(300*time.Millisecond)))
		happened = n.strike(mishap, roll)
	}
	n.wait(roll)
	return happened
}

// someWrite picks among the first two thirds or so of the writes that the roll has left to make.
func (n *night) someWrite() int { return 1 + n.dice.IntN(6*n.scenario.Workers/(1+n.runs)) }

func (n *night) strike(mishap Mishap, roll *Command) (happened bool) {
	n.T.Helper()
	switch mishap {
	case Kill:
		roll.Kill()
	case Interrupt:
		roll.Interrupt()
	case Pause:
		roll.Pause(func() { time.Sleep(n.dice.upTo(2 * time.Second)) })
	case Silence:
		roll.Silence()
	case Stop:
		roll.Run.Excuse(history.Stopped)
		stop := n.person.Ops("roll", "stop", n.leaseFlag())
		// The roll may have ended by now.
		stop.Excuse(history.Failed)
		return stop.Code == history.Done
	case SecondRoll:
		second := n.person.Start(Environment{}, n.args()...)
		n.mayGiveUp(second)
		second.Run.Excuse(history.Refused)
		return n.wait(second).Code == history.Refused
	case Takeover:
		n.takeOver(roll)
	case Cordon:
		return slices.ContainsFunc(slices.DeleteFunc(n.someWorkers(len(n.workers)), n.hasReplacement), n.person.Cordon)
	case Hold:
		node := n.lastingWorker()
		if n.hasReplacement(node) {
			return false
		}
		n.person.Hold(node)
	case SecondDrain:
		// A plain drain promises nothing about what it does together with a roll.
		flags := slices.Concat([]string{"--ignore-daemonsets", "--zero-downtime"}, n.flags, n.accepts)
		n.person.Drain(Environment{Latency: n.scenario.Environment.Latency}, n.lastingWorker(), flags...)()
	}
	return true
}

// hasReplacement reports whether a surge counts on a pod there. With that node cordoned for the
// night, the roll would rightly wait, and then fail.
func (n *night) hasReplacement(node string) bool {
	n.T.Helper()
	pods := n.Pods()
	return slices.ContainsFunc(pods, func(surged corev1.Pod) bool {
		sibling := func(pod corev1.Pod) bool { return pod.UID != surged.UID && pod.Labels["app"] == surged.Labels["app"] }
		return surged.Annotations["kubectl-ops/surge"] != "" && slices.ContainsFunc(pods.On(node), sibling)
	})
}

// takeOver pauses the roll until a second one has its Lease, and is at work on the nodes.
func (n *night) takeOver(first *Command) {
	n.T.Helper()
	first.Run.Excuse(history.Failed)
	var second *Command
	first.Pause(func() {
		n.expireLease(first)
		second = n.person.Start(Environment{HeldWrite: n.someWrite()}, n.args()...)
		n.mayGiveUp(second)
		second.Midway(func() {})
		time.Sleep(n.dice.upTo(300 * time.Millisecond))
	})
	n.wait(second)
}

// expireLease spares the test the 15 s for which the Lease of a dead roll keeps others out.
func (n *night) expireLease(dead *Command) {
	n.T.Helper()
	// Let a renewal that is still on its way arrive.
	time.Sleep(n.scenario.Environment.Latency)
	n.recorder.Note("the Lease of " + dead.Run.String() + " expires")
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().Add(-time.Minute).UTC().Format(metav1.RFC3339Micro))
	_, err := n.Client.CoordinationV1().Leases(n.Namespace).Patch(n.T.Context(), leaseName, types.MergePatchType, patch, metav1.PatchOptions{})
	if !apierrors.IsNotFound(err) {
		n.Check(err)
	}
}

// lastingWorker picks a node that COMMAND is not about to delete.
func (n *night) lastingWorker() string {
	n.T.Helper()
	if !n.scenario.does(Replace) {
		return n.anyWorker()
	}
	open := slices.DeleteFunc(n.PoolNodes(), func(node corev1.Node) bool { return node.Spec.Unschedulable })
	return pick(n.dice, open...).Name
}
