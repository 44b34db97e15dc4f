package roll_test

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// outages is the worst that a watch of the pool's nodes has shown.
type outages struct{ nodes, zones int }

// watchOutages sees every change to the nodes. The function that it returns waits for the
// watch to catch up.
func (p pool) watchOutages() func() outages {
	p.T.Helper()
	nodes := p.Client.CoreV1().Nodes()
	list, err := nodes.List(p.T.Context(), metav1.ListOptions{LabelSelector: p.Pool})
	p.Check(err)
	watcher, err := watchtools.NewRetryWatcherWithContext(p.T.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = p.Pool
			return nodes.Watch(ctx, options)
		},
	})
	p.Check(err)

	var lock sync.Mutex
	var worst outages
	caughtUp, zonesOut := false, map[string]string{}
	note := func(node *corev1.Node) {
		lock.Lock()
		defer lock.Unlock()
		ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		if delete(zonesOut, node.Name); node.Spec.Unschedulable || !ready {
			zonesOut[node.Name] = node.Labels[corev1.LabelTopologyZone]
		}
		zones := sets.New[string]()
		for _, zone := range zonesOut {
			zones.Insert(zone)
		}
		worst = outages{max(worst.nodes, len(zonesOut)), max(worst.zones, len(zones))}
		caughtUp = caughtUp || node.Labels["watched"] != ""
	}
	for i := range list.Items {
		note(&list.Items[i])
	}
	go func() {
		for event := range watcher.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok {
				note(node)
			}
		}
	}()
	return func() outages {
		p.T.Helper()
		p.PatchNode(list.Items[0].Name, `{"metadata":{"labels":{"watched":"true"}}}`)
		var result outages
		p.Eventually("the watch to catch up", func() bool {
			lock.Lock()
			defer lock.Unlock()
			result = worst
			return caughtUp
		})
		return result
	}
}
