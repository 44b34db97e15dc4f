package step

import (
	"fmt"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func (r *reconciler) emit(event report.Event) { r.Events = append(r.Events, event) }

func (r *reconciler) emitPod(kind report.EventKind, p *podState) {
	r.emit(report.PodEvent(kind, p.Pod))
}

// warnOfPod says what is done about a pod, such as "leaving", and why.
func (r *reconciler) warnOfPod(kind report.EventKind, p *podState, doing string) {
	event := report.PodEvent(kind, p.Pod)
	event.Text = fmt.Sprintf("%s pod %s: %s", doing, p.Path(), p.ActionReason)
	r.emit(event)
}

// withSince dates a new wait: from now, unless it continues an earlier one for the same reason
// and object. A wait that has a date may be in an event, and is never modified.
func (r *reconciler) withSince(wait *report.Wait, earlier ...*report.Wait) *report.Wait {
	if !wait.Since.IsZero() {
		return wait
	}
	wait.Since = r.now
	for _, other := range earlier {
		if other.Is(wait.Reason) && other.Object() == wait.Object() {
			wait.Since = other.Since
		}
	}
	return wait
}

func (r *reconciler) setWaits(node *nodeState, waits ...*report.Wait) {
	for _, wait := range waits {
		r.withSince(wait, node.waits...)
	}
	node.waits = waits
}

// announce emits an event for each wait that is new or has changed, and for the count of pods.
func (r *reconciler) announce(node *nodeState) {
	var events []*report.Event
	add := func(wait *report.Wait, pods ...cluster.Ref) {
		if wait.Routine {
			return
		}
		if same := eventFor(wait, events); same != nil {
			same.Pods = append(same.Pods, pods...)
		} else {
			events = append(events, &report.Event{Kind: report.Waiting, Node: node.Node, Pods: pods, Wait: wait})
		}
	}
	progress := report.Event{Kind: report.Progressed, Node: node.Node}
	for _, p := range lists.Filter(node.sortedPods(), (*podState).toGo) {
		progress.Total++
		if !p.pending() {
			progress.Done++
		} else if p.failure == nil {
			add(p.wait, p.Ref())
		}
	}
	for _, wait := range node.waits {
		add(wait)
	}
	for _, event := range events {
		if eventFor(event.Wait, node.announced) == nil {
			r.emit(*event)
		}
	}
	if len(events) > 0 {
		progress.Wait, progress.Pods = events[0].Wait, events[0].Pods
	}
	last := node.progress
	counted := last.Kind != "" && last.Done == progress.Done && last.Total == progress.Total
	if !node.OnlyWait && (!counted || !last.Wait.Same(progress.Wait)) {
		r.emit(progress)
	}
	node.announced, node.progress = events, progress
}

func eventFor(wait *report.Wait, events []*report.Event) *report.Event {
	return lists.Find(events, func(event *report.Event) bool { return event.Wait.Same(wait) })
}

// skippedWaitKey tells apart the waits that were skipped, so that each is announced once.
type skippedWaitKey struct {
	node   string
	reason report.WaitReason
	object cluster.Ref
}

// skipWait warns, once, that something is not awaited.
func (r *reconciler) skipWait(node string, wait *report.Wait) {
	if key := (skippedWaitKey{node, wait.Reason, wait.Object()}); !r.skipped[key] {
		r.skipped[key] = true
		text := "not waiting for " + wait.String()
		r.emit(report.Event{Kind: report.WaitSkipped, Node: node, Wait: r.withSince(wait), Text: text})
	}
}
