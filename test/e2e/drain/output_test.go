package drain_test

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestStdoutEqualsKubectls(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{
		"evicting": {"--force"}, "deleting": {"--force", "--disable-eviction"}, "dry run": {"--force", "--dry-run=client"},
	} {
		t.Run(name, func(t *testing.T) {
			e, a, b := twoNodes(t)
			e.Pod("bare").On(a).Create()
			ours := e.Ops(append([]string{"drain", a}, flags...)...).WantExit(0)
			e.DeletePod("bare")
			e.Pod("bare").On(b).Create()
			theirs := e.Kubectl(append([]string{"drain", b}, flags...)...).WantExit(0)

			harness.Equal(t, "stdout", ours.Stdout, strings.ReplaceAll(theirs.Stdout, b, a))
		})
	}
}

func TestSecondDrainHasNothingToDo(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Deployment("web", 1).On(a).Create()
	e.Ops("drain", a).WantExit(0)

	harness.Equal(t, "stdout", e.Ops("drain", a).WantExit(0).Stdout, "node/"+a+" already cordoned\nnode/"+a+" drained\n")
}

func TestReportIsOneSortedDocument(t *testing.T) {
	e, a, b := twoNodes(t)
	empty := e.Node("c")
	e.StatefulSet("db", 3).On(a, a, b).Create()
	e.Cordon(empty)

	result := e.Ops("drain", empty, a, "-o", "json").WantExit(0).WantStdout(`"pods": []`, `"findings": []`).WantNo("null")

	report := result.Report()
	harness.Equal(t, "header", [3]string{report.APIVersion, report.Kind, report.Outcome}, [3]string{"kubectl-ops/v1", "DrainReport", "Drained"})
	harness.Equal(t, "nodes", [2]string{report.Nodes[0].Name, report.Nodes[1].Name}, [2]string{a, empty})
	pods := report.Node(a).Pods
	harness.Equal(t, "pods sorted", pods[0].Name < pods[1].Name, true)
	harness.Equal(t, "namespace", pods[0].Namespace, e.Namespace)
	harness.Equal(t, "owner", pods[0].Owner.Kind+"/"+pods[0].Owner.Name, "StatefulSet/db")
	harness.Equal(t, "has seconds", pods[0].Seconds > 0, true)
}

func TestOutputFormats(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("bare").On(a).Create()
	output := func(flags ...string) string {
		return e.Ops(append([]string{"drain", a, "--force", "--dry-run", "-o"}, flags...)...).WantExit(0).Stdout
	}

	harness.Equal(t, "name", output("name"), "node/"+a+"\n")
	harness.Equal(t, "jsonpath", output("jsonpath={.nodes[0].pods[0].class}"), "Unmanaged")
	harness.Equal(t, "go-template", output("go-template={{.kind}} {{.outcome}}"), "DrainReport Planned")
	harness.Contains(t, "yaml", output("yaml"), "apiVersion: kubectl-ops/v1\n", "kind: DrainReport\n", "class: Unmanaged\n")
	harness.SameItems(t, "custom-columns", strings.Fields(output("custom-columns=NODE:.name,RESULT:.outcome")), []string{"NODE", "RESULT", a, "Planned"})

	header, rows, _ := strings.Cut(output("wide"), "\n")
	harness.Contains(t, "the wide header", header, "NODE", "ACTION")
	harness.Contains(t, "the wide rows", rows, a, "bare", "Evict")
	harness.SameItems(t, "--no-headers", strings.Fields(output("wide", "--no-headers")), strings.Fields(rows))
}
