package history

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// AtMostDown checks that no more machines were ever down than the limit, and never two control
// planes. It goes by the machines alone, whatever the Nodes showed and whoever had cordoned them.
func AtMostDown(limit int) Check {
	return func(h *History, fail Fail) {
		down := func(at Moment) []string {
			isDown := func(name string) bool { return !at.Nodes[name].Ready }
			return h.missing(at, isDown, func(string) bool { return true })
		}
		for before, after := range h.changes() {
			now := down(after)
			if len(now) > len(down(before)) && (len(now) > limit || len(h.controlPlanes(now)) > 1) {
				fail("machines: %v were down at %d, with a limit of %d", now, after.Revision, limit)
			}
		}
	}
}

func (h *History) controlPlanes(nodes []string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(name string) bool { return !h.first().Nodes[name].ControlPlane })
}

// AtMostOut checks that a roll never took a node out of service while this many were out.
func AtMostOut(limit int) Check {
	return func(h *History, fail Fail) {
		h.eachTimeANodeGoesOut(func(at Moment, out []string) {
			if len(out) > limit {
				fail("limit: %v were out at %d, with a limit of %d", out, at.Revision, limit)
			}
		})
	}
}

// OneControlPlaneOut checks that two control-plane nodes were never out of service together.
func OneControlPlaneOut(h *History, fail Fail) {
	h.eachTimeANodeGoesOut(func(at Moment, out []string) {
		if out = h.controlPlanes(out); len(out) > 1 {
			fail("control planes: %v were out at %d", out, at.Revision)
		}
	})
}

// eachTimeANodeGoesOut leaves out the nodes that a person has taken out. A roll must count those
// that were held when it began; it may have chosen its next node just before a later hold.
func (h *History) eachTimeANodeGoesOut(check func(at Moment, out []string)) {
	for before, after := range h.changes() {
		var began Revision
		for _, run := range h.Runs {
			if run.rolls() && run.Began < after.Revision && run.Code != Refused {
				began = run.Began
			}
		}
		was, out := h.out(before, began), h.out(after, began)
		if len(out) > len(was) && slices.ContainsFunc(out, func(name string) bool { return !slices.Contains(was, name) && !h.held(name, after.Revision) }) {
			check(after, out)
		}
	}
}

// out lists the nodes that are cordoned, down, closed to pods, or gone with no node in their place.
// A person's cordon counts only if it was placed before heldBefore.
func (h *History) out(at Moment, heldBefore Revision) []string {
	isOut := func(name string) bool {
		since, held := h.heldSince(name)
		ignored := held && heldBefore <= since && since <= at.Revision
		closed := !containsAll(strings.Fields(h.first().Nodes[name].Closed), strings.Fields(at.Nodes[name].Closed))
		return at.Nodes[name].Cordoned && !ignored || closed || h.down(name, at)
	}
	return h.missing(at, isOut, func(name string) bool { return h.hasEveryDaemonSet(name, at) })
}

// missing lists the nodes that are out, and those that are gone and have no new node that serves.
func (h *History) missing(at Moment, isOut, serves func(node string) bool) []string {
	var out, gone []string
	joined := 0
	for _, name := range slices.Sorted(maps.Keys(at.Nodes)) {
		if isOut(name) {
			out = append(out, name)
		}
		// A new node that is out stands for the old one, which then does not count as well.
		if _, original := h.first().Nodes[name]; !original && (serves(name) || isOut(name)) {
			joined++
		}
	}
	mayShrink := slices.ContainsFunc(h.Runs, func(run *Run) bool {
		return run.Began <= at.Revision && run.has("--expect-replacement=false")
	})
	for _, name := range slices.Sorted(maps.Keys(h.first().Nodes)) {
		// Karpenter replaces capacity, not nodes.
		if _, exists := at.Nodes[name]; !exists && !mayShrink && !h.first().Nodes[name].Karpenter {
			gone = append(gone, name)
		}
	}
	return append(out, gone[min(joined, len(gone)):]...)
}

// down reports whether a node is not Ready, or lacks a daemon that was ready on it at first.
func (h *History) down(name string, at Moment) bool {
	return !at.Nodes[name].Ready || !containsAll(at.readyDaemons(name), h.first().readyDaemons(name))
}

func (h *History) hasEveryDaemonSet(name string, at Moment) bool {
	return containsAll(at.readyDaemons(name), h.first().apps(func(pod Pod) bool { return pod.Owner == "DaemonSet" }))
}

func containsAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(one string) bool { return !slices.Contains(have, one) })
}

// DrainedBeforeCommand checks that each machine was cordoned and empty when COMMAND took it down,
// and that it stayed cordoned until it was back.
func DrainedBeforeCommand(h *History, fail Fail) {
	for before, after := range h.changes() {
		for name, was := range before.Nodes {
			now, exists := after.Nodes[name]
			switch {
			case h.uncordoned(name, after.Revision):
			case !exists || was.Ready && !now.Ready:
				if pods := before.undrained(name); !was.Cordoned || len(pods) > 0 {
					fail("maintenance: %s went down at %d with cordon %t and pods %v", name, after.Revision, was.Cordoned, pods)
				}
			case was.Cordoned && !now.Cordoned && h.down(name, after):
				fail("maintenance: %s was uncordoned at %d, before it was back", name, after.Revision)
			}
		}
	}
}

// HoldsKept checks that a node which a person holds stayed cordoned, and kept the person's reason.
func HoldsKept(h *History, fail Fail) {
	for _, hold := range h.Holds {
		since, placed := h.start(hold)
		if !placed {
			fail("holds: the reason %q never reached %s", hold.Reason, hold.Node)
			continue
		}
		for _, moment := range h.Moments {
			node, exists := moment.Nodes[hold.Node]
			if exists && moment.Revision >= since && (!node.Cordoned || !strings.Contains(node.Mark, hold.Reason)) {
				fail("holds: the hold on %s was lifted at %d", hold.Node, moment.Revision)
				break
			}
		}
	}
}

// NothingLeft checks that in the end the nodes and pods carry nothing of the plugin's but people's
// holds and the word that a run is done, that they have kept what they had, and that the Lease is free.
func NothingLeft(h *History, fail Fail) {
	end := h.last()
	for name, node := range end.Nodes {
		var mark struct {
			Drain, Holder, Added json.RawMessage
			Roll                 *struct{ Phase string }
		}
		unreadable := node.Mark != "" && json.Unmarshal([]byte(node.Mark), &mark) != nil
		unfinished := mark.Holder != nil || mark.Roll != nil && mark.Roll.Phase != "Done" || strings.Contains(node.Mark, `"forRoll":true`)
		changed := node.Cordoned || mark.Drain != nil || mark.Added != nil || node.Extras != h.first().Nodes[name].Extras
		if h.held(name, end.Revision) {
			// The label that takes a node out of load balancers goes with the cordon.
			changed = withoutBalancerLabel(node.Extras) != withoutBalancerLabel(h.first().Nodes[name].Extras)
		}
		if unreadable || unfinished || changed {
			fail("leftovers: %s", node)
		}
	}
	for _, name := range end.podsWhere(func(pod Pod) bool { return pod.Surged && !pod.Terminating }) {
		fail("leftovers: %s", end.Pods[name])
	}
	for _, lease := range end.Leases {
		if lease.Holder != "" {
			fail("leftovers: %s", lease)
		}
	}
}

func withoutBalancerLabel(extras string) string {
	return strings.Trim(strings.Replace(extras, corev1.LabelNodeExcludeBalancers, "", 1), ",")
}
