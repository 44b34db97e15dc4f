package history

import "slices"

// Ends checks that every command ended, and finished its work unless the test kept it from that.
func Ends(h *History, fail Fail) {
	for _, run := range h.Runs {
		if run.Hung {
			fail("ends: %s hung", run)
		} else if run.Code != Done && !slices.Contains(run.Excused, run.Code) {
			fail("ends: %s did not finish, but exited %d", run, run.Code)
		}
	}
}

// TrueExitCode holds each exit code and report against the cluster at the moment of the exit.
func TrueExitCode(h *History, fail Fail) {
	for _, run := range h.Runs {
		untrue := func(format string, args ...any) {
			fail("exit code: %s exited %d, but "+format, append([]any{run, run.Code}, args...)...)
		}
		outcomes := map[int][]string{
			Done: {"Planned", "Drained", "Rolled", "Cordoned", "Uncordoned"}, Failed: {"Failed"}, Refused: {"Refused"},
			TimedOut: {"TimedOut"}, Stopped: {"Stopped"}, Interrupted: {"Interrupted"},
		}[run.Code]
		switch {
		case run.Code == Killed || !run.has("--output=json"):
		case run.Report == nil:
			untrue("printed no report")
		case !slices.Contains(outcomes, run.Report.Outcome):
			untrue("reported %s", run.Report.Outcome)
		}
		switch {
		case run.Code == Refused || run.has("--dry-run"):
			h.wantUnchanged(run, untrue)
		case run.rolls():
			h.wantRolled(run, untrue)
		case run.Args[0] == "drain" && run.Code == Done:
			h.wantDrained(run, untrue)
		}
	}
}

func (h *History) wantUnchanged(run *Run, untrue Fail) {
	if !h.alone(run) {
		return
	}
	for before, after := range h.during(run) {
		for name, node := range after.Nodes {
			if old, existed := before.Nodes[name]; existed && (old.Cordoned != node.Cordoned || old.Mark != node.Mark || old.Extras != node.Extras) {
				untrue("changed %s at %d", name, after.Revision)
			}
		}
		if pod, found := departure(before, after); found {
			untrue("removed %s at %d", pod.Name, after.Revision)
		}
	}
}

func (h *History) wantDrained(run *Run, untrue Fail) {
	end := h.at(run.Ended)
	for _, name := range run.Args {
		if node, exists := end.Nodes[name]; exists && !node.Cordoned {
			untrue("%s was not cordoned", name)
		} else if pods := end.undrained(name); exists && len(pods) > 0 {
			untrue("%s still had %v", name, pods)
		}
	}
}

func (h *History) wantRolled(run *Run, untrue Fail) {
	end := h.at(run.Ended)
	if run.Report != nil {
		for _, node := range run.Report.Nodes {
			if _, original := h.first().Nodes[node.Name]; original && node.Outcome == "Rolled" && !h.maintained(node.Name, end) {
				untrue("COMMAND had not worked on %s, which it reported as rolled", node.Name)
			}
		}
	}
	if run.Code != Done && run.Code != Stopped {
		return
	}
	var left []string
	for name := range h.first().Nodes {
		if !h.maintained(name, end) {
			left = append(left, name)
		}
	}
	if run.Code == Done && len(left) > 0 {
		untrue("COMMAND had not worked on %v", left)
	}
	// A node that was out when a stopped roll began may still await its turn.
	before := h.out(h.at(run.Began), 0)
	for _, name := range h.out(end, 0) {
		if run.Code == Done || !slices.Contains(before, name) {
			untrue("%s was not back in service", name)
		}
	}
	if run.Code == Done && len(h.Holds)+len(h.Uncordons) == 0 {
		for _, app := range h.first().apps(Pod.builtIn) {
			if now, was := end.readyPods(app), h.first().readyPods(app); now < was {
				untrue("%s had %d ready pods of %d", app, now, was)
			}
		}
	}
}

// maintained reports whether one of the first nodes has been patched, rebooted or deleted.
func (h *History) maintained(name string, at Moment) bool {
	return at.Nodes[name].Patched || at.Nodes[name].BootID != h.first().Nodes[name].BootID
}

// departure returns the pod that a change has begun to remove.
func departure(before, after Moment) (pod Pod, found bool) {
	for name, pod := range before.Pods {
		if now, exists := after.Pods[name]; !pod.Terminating && (!exists || now.Terminating) {
			return pod, true
		}
	}
	return Pod{}, false
}
