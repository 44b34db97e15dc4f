package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func BenchmarkDrainFullNode(b *testing.B) {
	deployments := size(11, 1)
	title := fmt.Sprintf("Drain: %d pods of %d Deployments on one node", deployments*10, deployments)
	compareDrains(b, title, 1, func(e *harness.Env, nodes []string) {
		createDeployments(e, deployments, 10, nodes)
	})
}

func BenchmarkDrainUnderBudget(b *testing.B) {
	replicas := size(6, 2)
	title := fmt.Sprintf("Drain: %d replicas on one node, maxUnavailable: 1", replicas)
	compareDrains(b, title, 1, func(e *harness.Env, nodes []string) {
		slowDeployment(e, "web", replicas, nodes).MaxUnavailable("1").Create()
	})
}

// BenchmarkDrainServiceUnderBudget includes the time that proxies get to follow each replacement.
func BenchmarkDrainServiceUnderBudget(b *testing.B) {
	replicas := size(6, 2)
	title := fmt.Sprintf("Drain: %d replicas behind a Service on one node, maxUnavailable: 1", replicas)
	compareDrains(b, title, 1, func(e *harness.Env, nodes []string) {
		slowDeployment(e, "web", replicas, nodes).MaxUnavailable("1").Service().Create()
	})
}

func BenchmarkDrainManyNodes(b *testing.B) {
	nodeCount := size(10, 2)
	title := fmt.Sprintf("Drain: %d nodes, %d pods, all nodes at once (kubectl takes them in turn)", nodeCount, nodeCount*20)
	compareDrains(b, title, nodeCount, func(e *harness.Env, nodes []string) {
		createDeployments(e, nodeCount, 20, nodes)
	})
}

// slowDeployment has pods that take a second to start and a second to stop.
func slowDeployment(e *harness.Env, name string, replicas int, nodes []string) *harness.Workload {
	return e.Deployment(name, replicas).On(nodes...).StartsIn(time.Second).StopsIn(time.Second)
}

func createDeployments(e *harness.Env, count, replicas int, nodes []string) {
	workloads := make([]*harness.Workload, count)
	for i := range workloads {
		workloads[i] = slowDeployment(e, fmt.Sprintf("app-%d", i), replicas, nodes)
	}
	e.Create(workloads...)
}

// compareDrains has each contestant empty the same nodes onto three spare ones.
func compareDrains(b *testing.B, title string, nodeCount int, fill func(e *harness.Env, nodes []string)) {
	b.Helper()
	drainer := func(name string, command func(e *harness.Env) []string) contestant {
		return contestant{name, func(e *harness.Env) measurement {
			line := command(e)
			nodes := e.Nodes("old", nodeCount)
			e.Nodes("spare", 3)
			fill(e, nodes)
			m := measure(e.Shell, line[0], slices.Concat(line[1:], nodes)...)
			pods := e.Pods()
			for _, node := range nodes {
				harness.Equal(e.T, "pods left on "+node, len(pods.On(node)), 0)
			}
			return m
		}}
	}
	compare(b, title,
		drainer("kubectl ops drain", func(*harness.Env) []string {
			return []string{"kubectl", "ops", "drain", fmt.Sprintf("--parallel=%d", nodeCount)}
		}),
		drainer("kubectl drain", func(*harness.Env) []string { return []string{"kubectl", "drain"} }),
		drainer("pkg/drain, no rate limit", func(e *harness.Env) []string {
			program := build(e.Shell, "library-drain")
			reload(e, program)
			return []string{program}
		}),
	)
}
