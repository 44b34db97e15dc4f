// Package roll_test runs kubectl ops roll against a real control plane.
package roll_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

const (
	markKey   = "kubectl-ops/drain"
	leaseName = "roll"

	waitingTaint      = "kubectl-ops/waiting:PreferNoSchedule"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"

	// held is a script that runs until the test calls release.
	held = `echo held; until [ -e released ]; do sleep 0.05; done`
)

// pool is a test's nodes, with a Lease of their own.
type pool struct{ *harness.Env }

func newPool(t *testing.T) pool {
	t.Helper()
	return pool{harness.New(t)}
}

// line rolls the whole pool, with a COMMAND that notes its node and then runs the script.
func (p pool) line(script string, flags ...string) []string {
	return p.shortest(noting(script), noRebootUnlessExpected(flags)...)
}

// noRebootUnlessExpected spares a test the wait for a reboot that it is not about.
func noRebootUnlessExpected(flags []string) []string {
	if slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--expect-re") }) {
		return flags
	}
	return append([]string{"--expect-reboot=false"}, flags...)
}

// lineFor is line for the COMMAND of a stand-in.
func (p pool) lineFor(command *standin.Program, flags ...string) []string {
	return p.shortest(command.Args(), noRebootUnlessExpected(flags)...)
}

func (p pool) roll(script string, flags ...string) *harness.Result {
	p.T.Helper()
	return p.Ops(p.line(script, flags...)...)
}

func (p pool) start(script string, flags ...string) *harness.Process {
	p.T.Helper()
	return p.Start(p.line(script, flags...)...)
}

func (p pool) release() {
	p.T.Helper()
	p.WriteFile("released", "")
}

// words reads a file that a script has written, if it has.
func (p pool) words(file string) []string {
	text, _ := os.ReadFile(filepath.Join(p.Dir, file))
	return strings.Fields(string(text))
}

// wantCommands checks for which nodes COMMAND has run, in order.
func (p pool) wantCommands(nodes ...string) {
	p.T.Helper()
	harness.Equal(p.T, "COMMAND ran for", fmt.Sprint(p.words("commands")), fmt.Sprint(nodes))
}

// wantCordoned checks that these nodes are cordoned, and no others.
func (p pool) wantCordoned(want ...string) {
	p.T.Helper()
	var cordoned []string
	for _, node := range p.PoolNodes() {
		if node.Spec.Unschedulable {
			cordoned = append(cordoned, node.Name)
		}
	}
	harness.SameItems(p.T, "cordoned nodes", cordoned, want)
}

func (p pool) wantUnchanged() {
	p.T.Helper()
	changes := p.Requests().Writes().Where(func(r sandbox.Request) bool {
		return !strings.HasPrefix(r.Resource, "selfsubject") && !strings.Contains(r.URI, "dryRun=All")
	})
	harness.Equal(p.T, "writes", fmt.Sprint(changes), "[]")
	p.wantCommands()
}

func (p pool) program(script string) string {
	p.T.Helper()
	elsewhere := p.Shell
	elsewhere.Dir = p.T.TempDir()
	return elsewhere.WriteProgram("program", "#!/bin/sh\n"+script+"\n")
}

func (p pool) mark(node string) string { return p.GetNode(node).Annotations[markKey] }

// extras lists the taints, annotations and labels of a node that a roll may add.
func (p pool) extras(name string) string {
	node := p.GetNode(name)
	var found []string
	for _, taint := range node.Spec.Taints {
		if strings.HasPrefix(taint.Key, "kubectl-ops/") {
			found = append(found, taint.ToString())
		}
	}
	for _, key := range []string{scaleDownDisabled, doNotDisrupt, corev1.LabelNodeExcludeBalancers} {
		if node.Annotations[key] != "" || node.Labels[key] != "" {
			found = append(found, key)
		}
	}
	return strings.Join(found, " ")
}

func (p pool) wantNoExtras(nodes ...string) {
	p.T.Helper()
	for _, node := range nodes {
		harness.Equal(p.T, "taints, annotations and labels on "+node, p.extras(node), "")
		harness.Equal(p.T, "a holder on "+node, strings.Contains(p.mark(node), "holder"), false)
	}
}

func (p pool) reboot(node, bootID string) {
	p.T.Helper()
	p.PatchNode(node, fmt.Sprintf(`{"status":{"nodeInfo":{"bootID":%q}}}`, bootID), "status")
}

func (p pool) lease() coordinationv1.LeaseSpec {
	p.T.Helper()
	lease, err := p.Client.CoordinationV1().Leases(p.Namespace).Get(p.T.Context(), leaseName, metav1.GetOptions{})
	p.Check(err)
	return lease.Spec
}

func (p pool) holder() string { return ptr.Deref(p.lease().HolderIdentity, "") }

func (p pool) patchLease(spec string) {
	p.T.Helper()
	_, err := p.Client.CoordinationV1().Leases(p.Namespace).Patch(p.T.Context(), leaseName, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	p.Check(err)
}

// wantOutcomes checks the report's outcome, and then its nodes' by name.
func (p pool) wantOutcomes(result *harness.Result, want string) {
	p.T.Helper()
	got := result.Report().Outcome + ":"
	for _, node := range result.Report().Nodes {
		got += " " + node.Outcome
	}
	harness.Equal(p.T, "outcomes", got, want)
}
