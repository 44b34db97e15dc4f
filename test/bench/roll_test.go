package bench

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

const noReboot = "--expect-reboot=false"

// usualLoop takes the nodes in batches of $1. Its wait is one list a time, since kubectl wait and
// kubectl rollout status would spend most of theirs in the client's rate limit.
const usualLoop = `
set -e
width=$1; shift
while [ $# -gt 0 ]; do
	jobs=
	for _ in $(seq "$width"); do
		(kubectl drain "$1" && NODE_NAME=$1 true && kubectl uncordon "$1") &
		jobs="$jobs $!"; shift
	done
	for job in $jobs; do wait "$job"; done
	while kubectl get deployments --no-headers | awk '{ split($2, n, "/") } n[1] < n[2] { short = 1 } END { exit !short }'; do
		sleep 0.5
	done
done`

func BenchmarkRoll(b *testing.B) {
	const width = 3
	nodeCount, podsPerNode := size(30, 6), size(20, 2)
	replicas := nodeCount / 3

	roller := func(name string, realLeases bool, command func(nodes []string) []string) contestant {
		return contestant{name, func(e *harness.Env) measurement {
			e.RealLeases = realLeases
			nodes := e.Nodes("pool", nodeCount)
			fillPool(e, nodes, podsPerNode, replicas)
			line := command(nodes)
			m := measure(e.Shell, line[0], line[1:]...)
			harness.Equal(e.T, "ready pods at the end", len(e.Pods().Ready()), nodeCount*podsPerNode)
			return m.with("EVICTIONS PER POD", evictionsPerPod(e, nodeCount*podsPerNode))
		}}
	}
	title := fmt.Sprintf("Roll: %d nodes of %d pods, %d at a time; Deployments of %d replicas under maxUnavailable: 1; COMMAND is true",
		nodeCount, podsPerNode, width, replicas)
	ours := func(nodes []string) []string {
		roll := []string{"kubectl", "ops", "roll", noReboot, "--max-unavailable", strconv.Itoa(width)}
		return slices.Concat(roll, nodes, []string{"--", "true"})
	}
	compare(b, title,
		roller("kubectl ops roll", true, ours),
		// This shows how much of the time is the wait for a kubelet's sign of life after COMMAND.
		roller("the same, with Leases renewed at once", false, ours),
		roller("a loop of kubectl drain", true, func(nodes []string) []string {
			return slices.Concat([]string{"sh", "-c", usualLoop, "sh", strconv.Itoa(width)}, nodes)
		}),
	)
}

// BenchmarkRollNothingToDo has --if skip every node, after a pause that stands for ssh.
func BenchmarkRollNothingToDo(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	nodes := e.Nodes("pool", size(100, 10))
	const ask = "sleep 0.5; exit 1"
	ours := median(b, "kubectl ops roll --if", func() measurement {
		return measure(e.Shell, "kubectl", "ops", "roll", "--all", "--if", "sh -c '"+ask+"'", "--", "false")
	})
	harness.Equal(b, "writes to nodes", len(e.Requests().To("patch", "nodes")), 0)
	printTable(b, fmt.Sprintf("Roll: %d nodes, each of which takes 0.5 s to say that it needs nothing", len(nodes)), ours)
}

func evictionsPerPod(e *harness.Env, pods int) string {
	evictions := e.Requests().To("create", "pods/eviction").
		Where(func(r sandbox.Request) bool { return r.Code == http.StatusCreated })
	return fmt.Sprintf("%.2f", float64(len(evictions))/float64(pods))
}

// fillPool gives every node the same number of pods, and each Deployment nodes drawn at random.
func fillPool(e *harness.Env, nodes []string, podsPerNode, replicas int) {
	dice := rand.New(rand.NewPCG(1, 1))
	var workloads []*harness.Workload
	for range podsPerNode {
		shuffled := slices.Clone(nodes)
		dice.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		for hosts := range slices.Chunk(shuffled, replicas) {
			workloads = append(workloads, slowDeployment(e, fmt.Sprintf("app-%d", len(workloads)), replicas, hosts).MaxUnavailable("1"))
		}
	}
	e.Create(workloads...)
}
