package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/bigcluster"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// BenchmarkPlanDump compares a plan from a dump with the command that wrote the dump.
func BenchmarkPlanDump(b *testing.B) {
	cluster := bigcluster.Cluster{Nodes: size(500, 30)}
	e := harness.Private(b, sandbox.Options{})
	// Stopped controllers compete with neither contestant, and a plan needs no status of theirs.
	e.Check(e.Sandbox.WithoutControllers(b.Context(), func() error {
		e.Check(cluster.Fill(b.Context(), e.Client))
		get := median(b, "kubectl get -o json", func() measurement {
			return measure(e.Shell, "sh", "-c", "exec kubectl get nodes,namespaces,pods,deploy,rs,pdb -A -o json >dump.json")
		})
		printTable(b, "Plan: every node of a dump of a live cluster", planDump(b, e, cluster), get.with("FILE", "-"))
		return nil
	}))
}

// BenchmarkPlanDumpSizes shows how the cost grows with the dump, also where no replacement has a node to go to.
func BenchmarkPlanDumpSizes(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	compare := func(title string, clusters ...bigcluster.Cluster) {
		var rows []measurement
		for _, cluster := range clusters {
			file, err := os.Create(filepath.Join(e.Dir, "dump.json"))
			e.Check(err)
			e.Check(cluster.Dump(file))
			e.Check(file.Close())
			rows = append(rows, planDump(b, e, cluster))
		}
		printTable(b, title, rows...)
	}
	compare("Plan: every node of a generated dump", bigcluster.Cluster{Nodes: size(500, 30)}, bigcluster.Cluster{Nodes: size(5000, 300)})
	compare("Plan: ten workloads with a replica on every node",
		bigcluster.Cluster{Nodes: size(200, 20), OnEveryNode: true}, bigcluster.Cluster{Nodes: size(2000, 200), OnEveryNode: true})
}

func planDump(b *testing.B, e *harness.Env, cluster bigcluster.Cluster) measurement {
	info, err := os.Stat(filepath.Join(e.Dir, "dump.json"))
	e.Check(err)
	reload(e, e.Plugin)
	return median(b, fmt.Sprintf("kubectl ops plan -f, %d nodes and %d pods", cluster.Nodes, cluster.Pods()), func() measurement {
		m := measure(e.Shell, "kubectl", "ops", "plan", "-f", "dump.json")
		m.output.WantStdout(bigcluster.NodeName(cluster.Nodes - 1))
		return m.with("FILE", fmt.Sprintf("%d MiB", info.Size()>>20))
	})
}

// BenchmarkStatus lists the cordoned nodes of a large cluster, which are one in a hundred.
func BenchmarkStatus(b *testing.B) {
	const cordonEvery = 100
	cluster := bigcluster.Cluster{Nodes: size(5000, 200)}
	e := harness.Private(b, sandbox.Options{})
	e.Check(e.Sandbox.WithoutControllers(b.Context(), func() error {
		var group errgroup.Group
		group.SetLimit(16)
		for i := range cluster.Nodes {
			group.Go(func() error {
				node := cluster.Node(i)
				node.Spec.Unschedulable = i%cordonEvery == 0
				_, err := e.Client.CoreV1().Nodes().Create(b.Context(), node, metav1.CreateOptions{})
				return err
			})
		}
		e.Check(group.Wait())
		printTable(b, fmt.Sprintf("Status: %d nodes", cluster.Nodes),
			measureList(b, e, cluster.Nodes/cordonEvery, "SchedulingDisabled", "kubectl", "ops", "status"),
			measureList(b, e, cluster.Nodes/cordonEvery, "SchedulingDisabled", "kubectl", "get", "nodes"))
		return nil
	}))
}
