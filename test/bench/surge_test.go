package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func BenchmarkZeroDowntime(b *testing.B) {
	const start = 2 * time.Second
	count := size(30, 3)
	drainer := func(name string, args ...string) contestant {
		return contestant{name, func(e *harness.Env) measurement {
			node := e.Node("old")
			e.Nodes("spare", 3)
			workloads := make([]*harness.Workload, count)
			for i := range workloads {
				workloads[i] = slowDeployment(e, fmt.Sprintf("app-%d", i), 1, []string{node}).StartsIn(start)
			}
			e.Create(workloads...)
			availability := e.WatchAvailability()

			m := measure(e.Shell, "kubectl", append(args, node)...)
			harness.Equal(e.T, "pods left on the node", len(e.Pods().On(node)), 0)
			e.Eventually("every workload to be up", func() bool { return len(e.Pods().Ready()) == count })
			var total, longest time.Duration
			for _, w := range workloads {
				downtime := availability.Pods(w).Downtime
				total, longest = total+downtime, max(longest, downtime)
			}
			return m.with("TOTAL DOWNTIME", fmt.Sprintf("%.1f s", total.Seconds())).with("LONGEST", fmt.Sprintf("%.1f s", longest.Seconds()))
		}}
	}
	compare(b, fmt.Sprintf("Zero downtime: %d single-replica Deployments on one node, %s to start", count, start),
		drainer("kubectl ops drain --zero-downtime", "ops", "drain", "--zero-downtime"),
		drainer("kubectl ops drain", "ops", "drain"),
		drainer("kubectl drain", "drain"),
	)
}
