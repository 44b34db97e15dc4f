package observe

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// nodeSample is how many nodes NowhereToGo reads for a node selector, besides those that leave.
const nodeSample = 20

// NowhereToGo reports whether one of the pods is known to have no open node that it selects and
// whose taints it tolerates. Its cost does not grow with the cluster.
func (r *Reader) NowhereToGo(ctx context.Context, pods []*cluster.Pod, leaving []string) bool {
	bySelector := map[string][]*cluster.Pod{}
	for _, pod := range pods {
		selector := labels.Set(pod.Requirements.NodeSelector).String()
		bySelector[selector] = append(bySelector[selector], pod)
	}
	nowhere := errors.New("nowhere to go")
	return each(ctx, slices.Collect(maps.Keys(bySelector)), func(ctx context.Context, selector string) error {
		open, err := r.Client.Core.Nodes().List(ctx, metav1.ListOptions{
			LabelSelector: selector, FieldSelector: "spec.unschedulable=false", Limit: int64(len(leaving) + nodeSample),
		})
		if err == nil && open.Continue == "" {
			staying := slices.DeleteFunc(open.Items, func(node corev1.Node) bool {
				return slices.Contains(leaving, node.Name)
			})
			for _, pod := range bySelector[selector] {
				if !slices.ContainsFunc(staying, pod.Requirements.Allow) {
					return nowhere
				}
			}
		}
		return nil
	}) != nil
}
