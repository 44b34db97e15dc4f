package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Options decide what happens to each pod, and when a node is done.
type Options struct {
	// These are kubectl drain's.
	Force              bool
	IgnoreDaemonSets   bool
	DeleteEmptyDirData bool
	DisableEviction    bool
	// GracePeriod, in seconds, overrides each pod's own unless it is nil.
	GracePeriod *int64
	// PodSelector is nil to select every pod.
	PodSelector       labels.Selector
	SkipWaitForDelete time.Duration

	Wait Waits
	// AvoidDowntime is the most that is done to keep a workload up. The rest is a Risk.
	AvoidDowntime Method
	// ZeroDowntime does all that can be done, and refuses the rest.
	ZeroDowntime bool
	// EvictLast holds the steps of pods that go after the others, and before the critical ones.
	EvictLast []labels.Selector
	// ExpectScaleUp is set if an autoscaler adds nodes for Pending pods, and DetectScaleUp if that
	// is expected wherever one shows itself.
	ExpectScaleUp, DetectScaleUp bool
	// DeleteAfter is how long a pod may be held on its node before it is deleted, and 0 for ever.
	DeleteAfter time.Duration
	// Timeout is the shorter of the command's deadline and a node's, and 0 for none.
	Timeout time.Duration
	// Uncordons is set if each node is uncordoned afterwards, and pods that fit nowhere else are
	// awaited only then.
	Uncordons bool
	// ReplacesNodes is set if a new node brings back the room of each, whoever has cordoned it.
	ReplacesNodes bool
	// FailOn is the lowest severity that refuses.
	FailOn report.Severity
	Accept report.Acceptances
	Self   Self
}

// ExpectsScaleUpFor reports whether a new node is expected for those of a node's pods that fit nowhere else.
func (o Options) ExpectsScaleUpFor(node *cluster.Node) bool {
	return o.ExpectScaleUp || o.DetectScaleUp && node != nil && node.OfKarpenter()
}

// onlyEvicts reports whether no pod is ever deleted past its budget.
func (o Options) onlyEvicts() bool { return !o.DisableEviction && o.DeleteAfter == 0 }

// mayLoseWork reports whether the user consents to ending work that nothing would start again.
func (o Options) mayLoseWork(workload cluster.Ref) bool {
	return o.Force || o.DeleteAfter > 0 || o.Accept.Cover(report.WorkLost, workload)
}

// Waits are what a drain waits for, besides the pods that it evicts.
type Waits struct {
	Jobs bool
	// Pods is nil to select none.
	Pods         labels.Selector
	DoNotDisrupt bool
	Ready        bool
	Volumes      bool
}

// Self identifies the pod that this program runs in, and is zero outside one.
type Self struct {
	UID types.UID
	// Name is used where the UID is unknown; an empty Namespace then matches any.
	Namespace, Name string
}

// Is reports whether this program runs in the pod.
func (s Self) Is(pod *cluster.Pod) bool {
	if s.UID != "" {
		return s.UID == pod.UID
	}
	return s.Name == pod.Name && (s.Namespace == "" || s.Namespace == pod.Namespace)
}

// Rank puts a node's ordinary pods first, then each step of --evict-last, and then the critical pods.
// That keeps DNS, storage drivers and the like up for the pods that are still stopping.
func (o Options) Rank(index *cluster.Index, pod *cluster.Pod) int {
	switch steps := len(o.EvictLast); {
	case index.WorkloadOf(pod).PerNode():
		// Its operator holds it until the last pod with a volume has left.
		return steps + 2
	case pod.HotplugsDisk():
		return steps + 1
	case !pod.Critical():
		return o.EvictLastStep(pod) + 1
	case o.Wait.Volumes && len(pod.Claims) > 0:
		// The driver that must detach its volume may be among the other critical pods.
		return steps + 1
	default:
		return steps + 2
	}
}

// EvictLastStep returns the last selector of --evict-last that matches the pod, or -1.
func (o Options) EvictLastStep(pod *cluster.Pod) int {
	for i, selector := range slices.Backward(o.EvictLast) {
		if selector.Matches(pod.Labels) {
			return i
		}
	}
	return -1
}
