package bench

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// BenchmarkRollMoves shows what the waiting taint saves in evictions, and costs in spreading.
func BenchmarkRollMoves(b *testing.B) {
	for _, shape := range []poolShape{{replicas: 2, width: 1}, {replicas: 4, width: 3}, {replicas: 3, width: 1, zones: 3}} {
		shape.nodes, shape.deployments = size(12, 6), size(80, 12)/shape.replicas
		title := fmt.Sprintf("Moves: %d Deployments of %d small pods on %d nodes in %d zones, %d at a time",
			shape.deployments, shape.replicas, shape.nodes, shape.zones, shape.width)
		compare(b, title, shape.roller("kubectl ops roll"),
			shape.roller("with the taint", "--avoid-waiting-nodes"), shape.roller("without it", "--avoid-waiting-nodes=false"))
	}
}

type poolShape struct{ nodes, zones, deployments, replicas, width int }

func (s poolShape) roller(name string, flags ...string) contestant {
	return contestant{name, func(e *harness.Env) measurement {
		workloads, zoneOf := s.fill(e)
		args := []string{"ops", "roll", "-l", e.Pool, noReboot, fmt.Sprint("--max-unavailable=", s.width)}
		m := measure(e.Shell, "kubectl", slices.Concat(args, flags, []string{"--", "true"})...)

		nodes, zones, podsOn := 0, 0, map[string]int{}
		for _, workload := range workloads {
			hosts, homeZones := sets.New[string](), sets.New[string]()
			for _, pod := range workload.Pods().Ready() {
				hosts.Insert(pod.Spec.NodeName)
				homeZones.Insert(zoneOf[pod.Spec.NodeName])
				podsOn[pod.Spec.NodeName]++
			}
			nodes, zones = nodes+hosts.Len(), zones+homeZones.Len()
		}
		mean := func(sum int) string { return fmt.Sprintf("%.2f", float64(sum)/float64(s.deployments)) }
		return m.with("EVICTIONS PER POD", evictionsPerPod(e, s.deployments*s.replicas)).
			with("NODES PER DEPLOYMENT", mean(nodes)).with("ZONES PER DEPLOYMENT", mean(zones)).
			with("FULLEST NODE", fmt.Sprint(slices.Max(slices.Collect(maps.Values(podsOn)))))
	}}
}

// fill lets no two replicas share a node, or a zone if there are any. Those then prefer to stay apart.
func (s poolShape) fill(e *harness.Env) (workloads []*harness.Workload, zoneOf map[string]string) {
	zoneOf = map[string]string{}
	var byZone [][]string
	if s.zones == 0 {
		byZone = append(byZone, e.Nodes("pool", s.nodes))
	}
	for i := range s.zones {
		zone := fmt.Sprint("zone-", i)
		byZone = append(byZone, e.Nodes(zone, s.nodes/s.zones, harness.Zone(zone)))
		for _, node := range byZone[i] {
			zoneOf[node] = zone
		}
	}
	dice := rand.New(rand.NewPCG(1, 1))
	for i := range s.deployments {
		var hosts []string
		for _, nodes := range byZone {
			for _, n := range dice.Perm(len(nodes))[:s.replicas/len(byZone)] {
				hosts = append(hosts, nodes[n])
			}
		}
		workload := e.Deployment(fmt.Sprint("app-", i), s.replicas).On(hosts...).MaxUnavailable("1").
			Requests(corev1.ResourceCPU, "1m").Requests(corev1.ResourceMemory, "1Mi")
		if s.zones > 0 {
			workload.PreferSpreadOver(corev1.LabelTopologyZone)
		}
		workloads = append(workloads, workload)
	}
	e.Create(workloads...)
	return workloads, zoneOf
}
