package bigcluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Snapshot is the cluster as the planner would have read it. Each pod goes through the wire
// format, so that it takes as much memory as one from a server. If full is set, no node
// has as much as half a CPU free, which is too little for the larger pods.
func (c Cluster) Snapshot(full bool) (*cluster.Snapshot, error) {
	snapshot := cluster.NewSnapshot(time.Now())
	snapshot.Whole = true
	usedCPU := map[string]int64{}
	packer := cluster.Packer{}
	for app := range c.Apps() {
		deployment := c.Deployment(app)
		deployment.UID = uuid.NewUUID()
		set := ReplicaSet(deployment)
		set.UID = uuid.NewUUID()
		for _, controller := range []*cluster.Controller{cluster.NewController(deployment), cluster.NewController(set)} {
			snapshot.Controllers[controller.Ref] = cluster.Reading[cluster.Controller]{Object: controller}
		}
		if pdb := c.Budget(app); pdb != nil {
			budget := cluster.NewBudget(pdb)
			snapshot.Budgets[budget.Ref] = budget
		}
		for replica := range Replicas {
			encoded, err := c.Pod(app, set, replica).Marshal()
			if err != nil {
				return nil, err
			}
			var pod corev1.Pod
			if err := pod.Unmarshal(encoded); err != nil {
				return nil, err
			}
			pod.UID = uuid.NewUUID()
			snapshot.Pods[pod.UID] = packer.NewPod(&pod)
			usedCPU[pod.Spec.NodeName] += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
	}
	for i := range c.Nodes {
		node := c.Node(i)
		if full {
			node.Status.Allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(usedCPU[node.Name]+int64(i*7%500), resource.DecimalSI)
		}
		snapshot.Nodes[node.Name] = cluster.NewNode(node)
	}
	return snapshot, nil
}
