package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// State holds the objects by name. Its maps are shared between moments, and never changed.
type State struct {
	Nodes   map[string]Node
	Pods    map[string]Pod
	Slices  map[string]EndpointSlice
	Budgets map[string]Budget
	Jobs    map[string]Job
	Leases  map[string]Lease
}

// Object is the part of a Kubernetes object that the checks need, or a Note.
type Object interface {
	fmt.Stringer
	// apply reports whether the object is news.
	apply(state *State, deleted bool) bool
}

// Node is a node of the test's pool.
type Node struct {
	Name, BootID string
	// Ready is false from the moment at which the machine goes down. It is Quiet while its Node says otherwise.
	Ready, Quiet                      bool
	Cordoned, ControlPlane, Karpenter bool
	// Patched is set by a COMMAND that leaves no other trace.
	Patched bool
	// Closed lists what else keeps pods away: taints, and the condition NetworkUnavailable.
	Closed string
	// Mark is the plugin's annotation.
	Mark string
	// Extras lists the taints, labels and annotations of the kinds that the plugin adds.
	Extras string
}

// Pod is a pod of the test's namespace.
type Pod struct {
	Name, UID, Node string
	// App is the label that names its workload, and Owner is the kind of its controller.
	App, Owner string
	// Group is the label by which it shares a budget with other workloads.
	Group string
	// Flaps is set if its probe has failed for a moment, which is no command's doing.
	Flaps bool
	// Ready is false for a terminating pod.
	Ready, Terminating, Finished, Surged bool
}

// EndpointSlice counts the ready endpoints of a Service, which is named after its workload.
type EndpointSlice struct {
	Name, App string
	Ready     int
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	Name string
	// App may be a Group. It is empty for the budget of an operator, which may itself take pods past it.
	App            string
	DesiredHealthy int
	// Disrupted counts the evictions that it has allowed, and whose pods it has not seen go.
	Disrupted int
}

// Job is a Job.
type Job struct {
	Name   string
	Failed bool
}

// Lease is a roll's Lease.
type Lease struct{ Name, Holder string }

// Note is something that the test did.
type Note string

func (n Node) apply(s *State, deleted bool) bool          { return put(&s.Nodes, n.Name, n, deleted) }
func (p Pod) apply(s *State, deleted bool) bool           { return put(&s.Pods, p.Name, p, deleted) }
func (e EndpointSlice) apply(s *State, deleted bool) bool { return put(&s.Slices, e.Name, e, deleted) }
func (b Budget) apply(s *State, deleted bool) bool        { return put(&s.Budgets, b.Name, b, deleted) }
func (j Job) apply(s *State, deleted bool) bool           { return put(&s.Jobs, j.Name, j, deleted) }
func (l Lease) apply(s *State, deleted bool) bool         { return put(&s.Leases, l.Name, l, deleted) }
func (Note) apply(*State, bool) bool                      { return true }

func put[T comparable](objects *map[string]T, name string, object T, deleted bool) bool {
	if old, exists := (*objects)[name]; !deleted && exists && old == object {
		return false
	}
	changed := map[string]T{}
	maps.Copy(changed, *objects)
	if changed[name] = object; deleted {
		delete(changed, name)
	}
	*objects = changed
	return true
}

func (n Node) String() string {
	return words("node", n.Name, when(!n.Ready, "down"), when(n.Quiet, "quiet"), when(n.Cordoned, "cordoned"),
		when(n.Patched, "patched"), n.BootID, n.Closed, n.Extras, n.Mark)
}

func (p Pod) String() string {
	return words("pod", p.Name, when(p.Node != "", "on "+p.Node), when(p.Ready, "ready"),
		when(p.Terminating, "terminating"), when(p.Finished, "finished"), when(p.Surged, "surged"), when(p.Flaps, "flaps"))
}

func (e EndpointSlice) String() string {
	return fmt.Sprintf("endpoints of %s: %d ready", e.App, e.Ready)
}

func (b Budget) String() string {
	return fmt.Sprintf("budget %s wants %d, %d disrupted", b.Name, b.DesiredHealthy, b.Disrupted)
}

func (j Job) String() string   { return words("job", j.Name, when(j.Failed, "failed")) }
func (l Lease) String() string { return fmt.Sprintf("lease %s held by %q", l.Name, l.Holder) }
func (n Note) String() string  { return "*** " + string(n) }

func when(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

func words(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(word string) bool { return word == "" }), " ")
}

func (s State) objects() []Object {
	return slices.Concat(sorted(s.Nodes), sorted(s.Pods), sorted(s.Slices), sorted(s.Budgets), sorted(s.Jobs), sorted(s.Leases))
}

func sorted[T Object](byName map[string]T) []Object {
	var objects []Object
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		objects = append(objects, byName[name])
	}
	return objects
}

// daemon reports whether the pod stays through a drain: a DaemonSet's, or a mirror pod.
func (p Pod) daemon() bool { return p.Owner == "DaemonSet" || p.Owner == "Node" }

// runsOnce reports whether the pod works towards an end, and serves nobody.
func (p Pod) runsOnce() bool { return p.Owner == "Job" || p.Owner == "Task" }

// builtIn reports whether a controller of Kubernetes keeps up the number of such pods.
func (p Pod) builtIn() bool {
	return p.Owner == "Deployment" || p.Owner == "ReplicaSet" || p.Owner == "StatefulSet"
}

func (s State) podsWhere(test func(Pod) bool) []string {
	var names []string
	for name, pod := range s.Pods {
		if test(pod) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (s State) readyPods(app string) int {
	return len(s.podsWhere(func(pod Pod) bool { return pod.App == app && pod.Ready }))
}

// soundPods counts the pods of a workload or a group that are ready, or will be again by themselves.
func (s State) soundPods(app string) int {
	return len(s.podsWhere(func(pod Pod) bool {
		return (pod.App == app || pod.Group == app) && (pod.Ready || pod.Flaps && !pod.Terminating)
	}))
}

func (s State) readyEndpoints(app string) int {
	sum := 0
	for _, slice := range s.Slices {
		if slice.App == app {
			sum += slice.Ready
		}
	}
	return sum
}

// apps lists the workloads that have such a pod.
func (s State) apps(test func(Pod) bool) []string {
	var apps []string
	for _, name := range s.podsWhere(test) {
		apps = append(apps, s.Pods[name].App)
	}
	slices.Sort(apps)
	return slices.Compact(apps)
}

// undrained lists the pods that would lose something if the node went down.
func (s State) undrained(node string) []string {
	dead := !s.Nodes[node].Ready
	return s.podsWhere(func(pod Pod) bool {
		return pod.Node == node && !pod.daemon() && !pod.Finished && (!dead || !pod.Terminating)
	})
}

func (s State) readyDaemons(node string) []string {
	return s.apps(func(pod Pod) bool { return pod.Node == node && pod.daemon() && pod.Ready })
}
