package roll_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/history"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

const (
	noReboot = "--expect-reboot=false"
	// aWhile is long enough for a roll that does not wait to be seen on its next node.
	aWhile = 3 * time.Second
)

// shortest rolls the whole pool, with no flag but these and the Lease that keeps tests apart.
func (p pool) shortest(command []string, flags ...string) []string {
	return p.naming([]string{"-l", p.Pool}, command, flags...)
}

// naming is shortest for another selection.
func (p pool) naming(selection, command []string, flags ...string) []string {
	return slices.Concat([]string{"roll", "--lease", p.Namespace + "/" + leaseName}, selection, flags, []string{"--"}, command)
}

// noting is a COMMAND that notes its node for wantCommands, and then runs the script.
func noting(script string) []string {
	return []string{"sh", "-c", `echo "$NODE_NAME" >> commands; ` + script}
}

// oneAtATime runs a roll that must succeed, beside a watch that must never see two nodes out, nor
// one go down uncordoned.
func (p pool) oneAtATime(command *standin.Program, flags ...string) *harness.Result {
	p.T.Helper()
	recorder := history.Record(p.Env)
	args := p.shortest(command.Args(), flags...)
	run := recorder.Begin(args...)
	result := p.Ops(args...).WantExit(0)
	recorder.End(run)
	p.Eventually("the machines to come to rest", command.Idle)
	recorder.Verify(history.AtMostDown(1), history.AtMostOut(1), history.DrainedBeforeCommand, history.TrueExitCode)
	p.wantCordoned()
	return result
}

// then is a COMMAND that returns at once, and sets off these one after the other.
func (p pool) then(works ...standin.Work) *standin.Program {
	p.T.Helper()
	return standin.StartProgram(p.Env, false, func(ctx context.Context, e *harness.Env, node string) error {
		for _, work := range works {
			if err := work(ctx, e, node); err != nil {
				return err
			}
		}
		return nil
	})
}

// patchLater is the Work of whatever changes a node, or its "status", after aWhile.
func patchLater(suffix, patch string, subresource ...string) standin.Work {
	return func(ctx context.Context, e *harness.Env, node string) error {
		time.Sleep(aWhile)
		_, err := e.Client.CoreV1().Nodes().
			Patch(ctx, node+suffix, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
		return err
	}
}

func (p pool) wantRuns(command *standin.Program, nodes ...string) {
	p.T.Helper()
	harness.Equal(p.T, "COMMAND ran for", fmt.Sprint(command.Nodes()), fmt.Sprint(nodes))
}

func (p pool) awaitMachineOff(node string) {
	p.T.Helper()
	p.Eventually("the machine to go down", func() bool { return p.GetNode(node).Labels[sandbox.DeadKubeletLabel] != "" })
}

// outages is the worst that a watch of the pool's nodes has shown.
type outages struct{ nodes, zones int }

// watchOutages sees every change to the nodes. The function that it returns waits for the
// watch to catch up.
func (p pool) watchOutages() func() outages {
	p.T.Helper()
	var lock sync.Mutex
	var worst outages
	zoneOfOut := map[string]string{}
	note := func(node *corev1.Node) {
		lock.Lock()
		defer lock.Unlock()
		delete(zoneOfOut, node.Name)
		if node.Spec.Unschedulable || !harness.IsNodeReady(node) {
			zoneOfOut[node.Name] = node.Labels[corev1.LabelTopologyZone]
		}
		zones := slices.Compact(slices.Sorted(maps.Values(zoneOfOut)))
		worst = outages{max(worst.nodes, len(zoneOfOut)), max(worst.zones, len(zones))}
	}
	catchUp := harness.Follow(p.Env, p.Client.CoreV1().Nodes(), p.Pool, note, func(node *corev1.Node, _ bool) { note(node) })
	return func() outages {
		p.T.Helper()
		catchUp()
		lock.Lock()
		defer lock.Unlock()
		return worst
	}
}
