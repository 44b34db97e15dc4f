package soak

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// Workload is a kind of thing that runs in a cluster.
type Workload string

// The workloads. Package standin describes those that need one.
const (
	SingleReplica Workload = "single replica"
	StatefulSet   Workload = "StatefulSet"
	DaemonSet     Workload = "DaemonSet"
	Job           Workload = "Job"
	Task          Workload = "Task"
	WorkerSet     Workload = "WorkerSet"
	CloudNativePG Workload = "CloudNativePG"
	Longhorn      Workload = "Longhorn"
	Strimzi       Workload = "Strimzi"
	KubeVirt      Workload = "KubeVirt"
	Webhook       Workload = "webhook"
	Volume        Workload = "volume"
	// Pinned can run on one node only, and OnePerNode has a pod on every node and allows no second.
	Pinned     Workload = "pinned"
	OnePerNode Workload = "one per node"
	// Autoscaled fills every node, so that its pods move only to nodes that an autoscaler adds.
	Autoscaled Workload = "autoscaled"
	// Consolidated is a slow single replica, on nodes that an autoscaler removes once they are cordoned.
	Consolidated Workload = "consolidated"
	// Flapping is a single replica whose probe fails for a moment while its replacement starts.
	Flapping Workload = "flapping"
	// Shards are StatefulSets that share a budget.
	Shards Workload = "shards"
	// Tightened is a namespace whose admission has changed, and may now refuse one workload's pods.
	Tightened Workload = "tightened admission"
)

func workloads() []Workload {
	return []Workload{
		SingleReplica, StatefulSet, DaemonSet, Job, Task, WorkerSet, CloudNativePG, Longhorn, Strimzi, KubeVirt, Webhook,
		Volume, Pinned, OnePerNode, Autoscaled, Consolidated, Flapping, Shards, Tightened,
	}
}

// operatorDelay is the longest that a stand-in takes over one step.
const operatorDelay = 400 * time.Millisecond

// add gives the pods time to start and stop, in which the next step could come too early.
func (c *cluster) add(w *harness.Workload) *harness.Workload {
	c.described = append(c.described, w.StartsIn(pick(c.dice, 0, 200*time.Millisecond, 800*time.Millisecond)).StopsIn(pick(c.dice, 0, 200*time.Millisecond)))
	return w
}

func (c *cluster) later(start func()) { c.standIns = append(c.standIns, start) }

func (c *cluster) web() {
	homes := []string{c.anyWorker(), c.anyWorker(), c.anyWorker()}[:pick(c.dice, 2, 2, 3)]
	web := c.add(c.Deployment("web", len(homes)).On(homes...).Service())
	c.avoidable = append(c.avoidable, web.Name)
	switch c.dice.IntN(5) {
	case 0, 1:
		web.MaxUnavailable("1")
	case 2:
		web.MinAvailable("50%")
	}
	if c.dice.oneIn(3) {
		c.describe(DaemonSet)
	}
}

func (c *cluster) slowSingleReplica(name string) {
	c.add(c.Deployment(name, 1).On(c.anyWorker()).Service()).StartsIn(2 * time.Second)
	c.avoidable = append(c.avoidable, name)
}

func (c *cluster) describe(workload Workload) {
	d, e, delay := c.dice, c.Env, c.dice.upTo(operatorDelay)
	switch workload {
	case SingleReplica:
		solo := c.add(e.Deployment("solo", 1).On(c.anyWorker()).Service())
		c.avoidable = append(c.avoidable, solo.Name)
		if d.oneIn(2) {
			solo.MinAvailable("1")
		}
	case StatefulSet:
		set := c.add(e.StatefulSet("set", 2).On(c.anyWorker(), c.anyWorker()).Service())
		if d.oneIn(2) {
			set.MaxUnavailable("1")
		}
	case DaemonSet:
		c.add(e.DaemonSet(fmt.Sprint("agent", len(c.described))))
	case Job:
		job := c.add(e.Job("job", 1).On(c.anyWorker()))
		job.Retries(pick[int32](d, 0, 1, 6))
		c.later(func() { standin.Finisher{App: job.Name, Delay: time.Second + delay}.Start(e) })
	case Task:
		c.later(func() { standin.Task{Name: "task", Node: c.anyWorker()}.Start(e) })
	case WorkerSet:
		c.later(func() { standin.WorkerSet{Name: "workers", Nodes: c.someWorkers(2)}.Start(e) })
	case CloudNativePG:
		c.later(func() { standin.CloudNativePG{Name: "db", Nodes: c.someWorkers(pick(d, 2, 3)), Delay: delay}.Start(e) })
	case Longhorn:
		c.later(func() { standin.Longhorn{Delay: delay}.Start(e) })
	case Strimzi:
		c.later(func() { standin.Strimzi{Name: "queue", Nodes: c.someWorkers(2), Delay: delay}.Start(e) })
	case KubeVirt:
		c.later(func() { standin.KubeVirt{Name: "vm", Node: c.anyWorker(), Delay: delay, NoBudget: d.oneIn(2)}.Start(e) })
	case Webhook:
		backend := c.add(e.Deployment("policy", 2).On(c.someWorkers(2)...).Service())
		if d.oneIn(2) {
			backend.MinAvailable("1")
		}
		c.later(func() { standin.PodWebhook{Backend: backend}.Start(e) })
	case Volume:
		e.CSIClaim("data", standin.Driver, corev1.ReadWriteOnce)
		c.add(e.StatefulSet("store", 1).On(c.anyWorker()).Claim("data").Service())
		controller := c.add(e.Deployment("csi", 1).On(c.anyWorker()).Critical())
		c.later(func() { standin.Attacher{Controller: controller, Delay: delay}.Start(e) })
	case Pinned:
		home := c.anyWorker()
		c.add(e.Deployment("pinned", 1).On(home).OnlyOn(corev1.LabelHostname, home).Service())
	case OnePerNode:
		c.add(e.Deployment("spread", len(c.workers)).On(c.workers...).AwayFrom("spread", corev1.LabelHostname).MaxUnavailable("1"))
	case Autoscaled:
		c.add(e.Deployment("big", len(c.workers)).On(c.workers...).Requests(corev1.ResourceCPU, "20").MaxUnavailable("1"))
		if !c.scenario.Bare {
			c.flags = append(c.flags, "--expect-scale-up")
		}
		c.later(func() { standin.Autoscaler{MaxNodes: 8, Delay: delay, Node: c.zone(0)}.Start(e) })
	case Consolidated:
		c.slowSingleReplica("kept")
		c.later(func() { standin.Consolidator{Delay: time.Second}.Start(e) })
	case Flapping:
		c.slowSingleReplica("flappy")
		c.later(func() { standin.Flap{App: "flappy", For: operatorDelay + delay}.Start(e) })
	case Shards:
		home := c.anyWorker()
		c.later(func() {
			standin.Shards{Name: "shard", Nodes: []string{home, home, c.anyWorker()}, Delay: operatorDelay}.Start(e)
		})
	case Tightened:
		if d.oneIn(2) {
			c.add(e.Deployment("legacy", 1).On(c.anyWorker()).HostPort(8080))
		}
	}
}
