package trial

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// addOperators gives a cluster each of these with a chance of one in seven. The webhook comes last,
// so that it admits only what the drain sets off.
func (c *cluster) addOperators() {
	for _, add := range []func(){c.addDatabase, c.addBrokers, c.addMachine, c.addWorkers, c.addTask, c.addJob, c.addVolume, c.addStorageManagers, c.addWebhook} {
		if c.oneIn(7) {
			add()
		}
	}
}

// homes has the first node to leave, and then any that are not tainted.
func (c *cluster) homes(pods int) []string {
	open := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.tainted })
	names := []string{c.leaving[0]}
	for len(names) < pods {
		names = append(names, pick(c.random, open...).name)
	}
	return names
}

// startsSlowly is Workload.StartsIn for a stand-in.
func startsSlowly(pod *corev1.Pod) {
	if pod.Spec.NodeName == "" {
		pod.Annotations[sandbox.StartAnnotation] = startTime.String()
	}
}

func (c *cluster) serve(w *harness.Workload) { c.servers = append(c.servers, w) }

func (c *cluster) addDatabase() {
	c.serve(standin.CloudNativePG{Name: "db", Nodes: c.homes(pick(c.random, 1, 2, 3, 3)), Pod: startsSlowly}.Start(c.Env))
}

func (c *cluster) addBrokers() {
	c.serve(standin.Strimzi{Name: "bus", Nodes: c.homes(pick(c.random, 1, 3, 3)), MaxUnavailable: pick(c.random, 0, 1), Pod: startsSlowly}.Start(c.Env))
}

func (c *cluster) addMachine() {
	c.serve(standin.KubeVirt{Name: "vm", Node: c.leaving[0], NotMigratable: c.oneIn(5), NoBudget: c.oneIn(2)}.Start(c.Env))
}

func (c *cluster) addWorkers() {
	c.serve(standin.WorkerSet{Name: "workers", Nodes: c.homes(pick(c.random, 1, 2, 3)), Pod: startsSlowly}.Start(c.Env))
}

func (c *cluster) addTask() {
	c.batch = append(c.batch, &batch{Workload: standin.Task{Name: "build", Node: c.leaving[0]}.Start(c.Env)})
}

func (c *cluster) addJob() {
	job := c.Job("job", pick(c.random, 1, 2)).On(c.leaving[0])
	job.Retries(pick[int32](c.random, 0, 0, 1, 6))
	if c.oneIn(4) {
		job.IgnoreDisruptions()
	}
	c.batch = append(c.batch, &batch{Workload: job.Create(), isJob: true})
}

// addVolume may put the driver's only controller on the node whose volume it must detach.
func (c *cluster) addVolume() {
	c.CSIClaim("data", standin.Driver, corev1.ReadWriteOnce)
	user := c.StatefulSet("files", 1).Claim("data").On(c.leaving[0]).StartsIn(startTime)
	controller := c.Deployment("csi", 1).On(pick(c.random, c.homes(2)...)).StartsIn(startTime)
	if c.oneIn(2) {
		controller.Critical()
	}
	c.Create(user, controller)
	c.servers = append(c.servers, user, controller)
	standin.Attacher{Controller: controller}.Start(c.Env)
}

// Each manager serves only its own node, so none is among the servers.
func (c *cluster) addStorageManagers() { standin.Longhorn{}.Start(c.Env) }

func (c *cluster) addWebhook() {
	homes := c.homes(pick(c.random, 1, 2, 2))
	c.backend = c.Deployment("policy", len(homes)).On(homes...).StartsIn(startTime).Service().Create()
	c.serve(c.backend)
	standin.PodWebhook{Backend: c.backend}.Start(c.Env)
}
