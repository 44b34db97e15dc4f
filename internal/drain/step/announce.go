package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// withSince dates a new wait: from now, unless it continues an earlier one for the same reason
// and object. A wait that has a date may be in an event, and is never modified.
func withSince(wait *report.Wait, now time.Time, earlier ...*report.Wait) *report.Wait {
	if !wait.Since.IsZero() {
		return wait
	}
	wait.Since = now
	for _, other := range earlier {
		if other != nil && other.Reason == wait.Reason && other.Object() == wait.Object() {
			wait.Since = other.Since
		}
	}
	return wait
}

func (n *nodeState) setWaits(waits []*report.Wait, now time.Time) {
	for _, wait := range waits {
		withSince(wait, now, n.waits...)
	}
	n.waits = waits
}

// announce emits an event for each wait that is new or has changed, and for the count of pods.
func (r *reconciler) announce(node *nodeState) {
	var events []report.Event
	add := func(wait *report.Wait, pods ...cluster.Ref) {
		if wait == nil || wait.Routine {
			return
		}
		if i := indexOfWait(events, wait); i >= 0 {
			events[i].Pods = append(events[i].Pods, pods...)
		} else {
			events = append(events, report.Event{Kind: report.Waiting, Node: node.task.Node, Pods: pods, Wait: wait})
		}
	}
	toGo := node.podsWhere(func(pod *podState) bool { return pod.outcome != report.PodUntouched })
	done := len(toGo)
	for _, pod := range toGo {
		if pod.pending() {
			done--
			if pod.failure == nil {
				add(pod.wait, pod.verdict.Pod.Ref())
			}
		}
	}
	for _, wait := range node.waits {
		add(wait)
	}
	for _, event := range events {
		if indexOfWait(node.announced, event.Wait) < 0 {
			r.emit(event)
		}
	}
	first := firstOf(events)
	changed := done != node.done || len(toGo) != node.total || !first.Wait.Same(firstOf(node.announced).Wait)
	if changed && !node.task.OnlyWait {
		node.done, node.total = done, len(toGo)
		first.Kind, first.Node, first.Done, first.Total = report.Progressed, node.task.Node, node.done, node.total
		r.emit(first)
	}
	node.announced = events
}

func firstOf(events []report.Event) report.Event {
	if len(events) == 0 {
		return report.Event{}
	}
	return events[0]
}

func indexOfWait(events []report.Event, wait *report.Wait) int {
	return slices.IndexFunc(events, func(event report.Event) bool { return event.Wait.Same(wait) })
}

type skippedWait struct {
	node   string
	reason report.WaitReason
	object cluster.Ref
}

// skipWait warns, once, that something is not awaited.
func (r *reconciler) skipWait(node string, wait *report.Wait) {
	if key := (skippedWait{node, wait.Reason, wait.Object()}); !r.state.skipped.Has(key) {
		r.state.skipped.Insert(key)
		r.emit(report.Event{Kind: report.WaitSkipped, Node: node, Wait: withSince(wait, r.now)})
	}
}
