package history

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// story writes a History by hand. Each change takes a second.
type story struct {
	History
	roll *Run
}

// newStory starts a roll of a and b. Each has a daemon, and a has the only pod of web.
func newStory() *story {
	s := &story{roll: &Run{Args: []string{"roll", "--output=json"}, Report: &harness.Report{Outcome: "Rolled"}}}
	var first State
	for _, object := range []Object{
		node("a"), node("b"), daemon("a", true), daemon("b", true), web("web-1", "a"), EndpointSlice{Name: "web", App: "web", Ready: 1},
		Budget{Name: "web", App: "web"}, Job{Name: "job"},
	} {
		object.apply(&first, false)
	}
	s.Moments, s.Runs = []Moment{{State: first}}, []*Run{s.roll}
	return s
}

func node(name string) Node { return Node{Name: name, BootID: "old", Ready: true} }

func daemon(node string, ready bool) Pod {
	return Pod{Name: "agent-" + node, Node: node, App: "agent", Owner: "DaemonSet", Ready: ready}
}

func web(name, node string) Pod {
	return Pod{Name: name, UID: name, Node: node, App: "web", Owner: "ReplicaSet", Ready: true}
}

func (s *story) now() Revision { return s.last().Revision }

func (s *story) change(object Object, deleted bool) {
	s.Add(s.now()+1, s.last().Time.Add(time.Second), object, deleted)
	s.roll.Ended = s.now()
}

func (s *story) edit(name string, edit func(*Node)) {
	edited := s.last().Nodes[name]
	edit(&edited)
	s.change(edited, false)
}

func (s *story) cordon(name string)   { s.edit(name, func(n *Node) { n.Cordoned = true }) }
func (s *story) uncordon(name string) { s.edit(name, func(n *Node) { n.Cordoned = false }) }

func (s *story) turnOff(name string) { s.edit(name, func(n *Node) { n.Ready = false }) }

func (s *story) reboot(name string) {
	s.turnOff(name)
	s.change(daemon(name, false), false)
	s.edit(name, func(n *Node) { n.Ready, n.BootID = true, "new" })
}

func (s *story) bringBack(name string) {
	s.change(daemon(name, true), false)
	s.uncordon(name)
}

// rollWell moves web to b and back, each time starting the new pod first.
func (s *story) rollWell() {
	for _, move := range []struct{ from, to, old, new string }{{"a", "b", "web-1", "web-2"}, {"b", "a", "web-2", "web-3"}} {
		s.cordon(move.from)
		s.change(web(move.new, move.to), false)
		s.change(web(move.old, move.from), true)
		s.reboot(move.from)
		s.bringBack(move.from)
	}
	s.roll.Report.Workloads = []harness.Cost{{Name: "web", Evictions: 2, ReadyBefore: 1, LowestReady: 1}}
}

// takeWebDown leaves it without a pod for one second.
func (s *story) takeWebDown() {
	s.cordon("a")
	s.change(web("web-1", "a"), true)
	s.change(web("web-2", "b"), false)
}

func (s *story) foretell(severity, reason, pod string) {
	s.roll.Planned = append(s.roll.Planned, harness.Finding{Severity: severity, Reason: reason, Pods: []string{"shop/" + pod}})
}

func TestAGoodRollKeepsEveryPromise(t *testing.T) {
	s := newStory()
	s.rollWell()
	if problems := s.Problems(append(Promises(), AtMostOut(1), AtMostDown(1), StayUp("web"), OneControlPlaneOut, NothingLeft)...); len(problems) > 0 {
		t.Errorf("%q in\n%s", problems, s.Timeline())
	}
}

func TestChecks(t *testing.T) {
	cost := func(told harness.Cost) func(*story) {
		return func(s *story) {
			s.takeWebDown()
			s.roll.Report.Workloads = []harness.Cost{told}
		}
	}
	flapping := Pod{Name: "web-1", Node: "a", App: "web", Flaps: true}
	for name, c := range map[string]struct {
		check Check
		tell  func(*story)
		// want is part of the problem, or empty if there is none.
		want string
	}{
		"a hang":           {Ends, func(s *story) { s.roll.Hung = true }, "hung"},
		"a failure":        {Ends, func(s *story) { s.roll.Code = Failed }, "exited 1"},
		"an excused exit":  {Ends, func(s *story) { s.roll.Code = Stopped; s.roll.Excuse(Stopped) }, ""},
		"nodes left":       {TrueExitCode, func(*story) {}, "had not worked"},
		"a wrong outcome":  {TrueExitCode, func(s *story) { s.roll.Code = TimedOut }, "reported Rolled"},
		"a daemon is down": {TrueExitCode, func(s *story) { s.rollWell(); s.change(daemon("b", false), false) }, "b was not back"},
		"a pod is missing": {TrueExitCode, func(s *story) { s.rollWell(); s.change(web("web-3", "a"), true) }, "0 ready pods of 1"},
		"a refusal writes": {TrueExitCode, func(s *story) { s.roll.Code = Refused; s.cordon("a") }, "changed a"},
		"a pod stays":      {TrueExitCode, func(s *story) { s.roll.Args = []string{"drain", "a"}; s.cordon("a") }, "still had [web-1]"},

		"two cordons":       {AtMostOut(1), func(s *story) { s.cordon("a"); s.cordon("b") }, "[a b] were out"},
		"a daemon not back": {AtMostOut(1), func(s *story) { s.cordon("a"); s.reboot("a"); s.uncordon("a"); s.cordon("b") }, "[a b] were out"},
		"no replacement":    {AtMostOut(1), func(s *story) { s.cordon("a"); s.change(node("a"), true); s.cordon("b") }, "[b a] were out"},
		"a replacement": {AtMostOut(1), func(s *story) {
			s.cordon("a")
			s.change(node("a"), true)
			s.change(node("c"), false)
			s.change(daemon("c", true), false)
			s.cordon("b")
		}, ""},
		"a person's cordon": {AtMostOut(1), func(s *story) { s.cordon("a"); s.cordon("b"); s.Holds = []Hold{{Node: "b", Since: s.now()}} }, ""},
		"two control planes": {OneControlPlaneOut, func(s *story) {
			for _, name := range []string{"a", "b"} {
				s.first().Nodes[name] = Node{Name: name, Ready: true, ControlPlane: true}
			}
			s.cordon("a")
			s.cordon("b")
		}, "[a b] were out"},

		"a new taint": {AtMostOut(1), func(s *story) {
			s.edit("a", func(n *Node) { n.Closed = "agent-not-ready" })
			s.cordon("b")
		}, "[a b] were out"},
		"two machines":   {AtMostDown(1), func(s *story) { s.turnOff("a"); s.turnOff("b") }, "[a b] were down"},
		"one by one":     {AtMostDown(1), func(s *story) { s.reboot("a"); s.reboot("b") }, ""},
		"a lost machine": {AtMostDown(1), func(s *story) { s.change(node("a"), true); s.turnOff("b") }, "[b a] were down"},
		"a pool that may shrink": {AtMostDown(1), func(s *story) {
			s.roll.Args = append(s.roll.Args, "--expect-replacement=false")
			s.change(node("a"), true)
			s.turnOff("b")
		}, ""},
		"two control-plane machines": {AtMostDown(2), func(s *story) {
			for _, name := range []string{"a", "b"} {
				s.first().Nodes[name] = Node{Name: name, Ready: true, ControlPlane: true}
			}
			s.turnOff("a")
			s.turnOff("b")
		}, "[a b] were down"},

		"downtime told too late": {DowntimeForetold, func(s *story) {
			s.cordon("a")
			s.roll.Began = s.now()
			s.foretell("Risk", "Downtime", "web-1")
			s.takeWebDown()
		}, "last ready pod"},
		"needless downtime": {StayUp("web"), func(s *story) { s.foretell("Risk", "Downtime", "web-1"); s.takeWebDown() }, "avoided"},
		"a probe flaps":     {DowntimeForetold, func(s *story) { s.change(flapping, false) }, ""},
		"it is evicted":     {DowntimeForetold, func(s *story) { s.change(flapping, false); s.change(flapping, true) }, "last ready pod"},

		"a reboot with pods":  {DrainedBeforeCommand, func(s *story) { s.cordon("a"); s.reboot("a") }, "pods [web-1]"},
		"an open node":        {DrainedBeforeCommand, func(s *story) { s.reboot("b") }, "cordon false"},
		"an early uncordon":   {DrainedBeforeCommand, func(s *story) { s.cordon("b"); s.reboot("b"); s.uncordon("b") }, "before it was back"},
		"a broken budget":     {BudgetsKept, func(s *story) { s.first().Budgets["web"] = Budget{App: "web", DesiredHealthy: 1}; s.takeWebDown() }, "fell to 0"},
		"downtime":            {DowntimeForetold, (*story).takeWebDown, "last ready pod"},
		"foretold downtime":   {DowntimeForetold, func(s *story) { s.foretell("Risk", "Downtime", "web-1"); s.takeWebDown() }, ""},
		"another's downtime":  {DowntimeForetold, func(s *story) { s.foretell("Risk", "Downtime", "agent-a"); s.takeWebDown() }, "last ready pod"},
		"a passed Blocker":    {DowntimeForetold, func(s *story) { s.foretell("Blocker", "Downtime", "web-1"); s.takeWebDown() }, "last ready pod"},
		"only endpoints fall": {DowntimeForetold, func(s *story) { s.change(EndpointSlice{Name: "web", App: "web"}, false) }, "last ready endpoint"},
		"a failed Job":        {LostWorkForetold, func(s *story) { s.change(Job{Name: "job", Failed: true}, false) }, "work of job"},
		"a removed task": {LostWorkForetold, func(s *story) {
			task := Pod{Name: "task-1", App: "task", Owner: "Task"}
			s.change(task, false)
			s.change(task, true)
		}, "work of task"},

		"the true cost":     {TrueCost, cost(harness.Cost{Name: "web", Evictions: 1, ReadyBefore: 1, SecondsDown: 1.3}), ""},
		"no row":            {TrueCost, cost(harness.Cost{}), "cost"},
		"too many evicted":  {TrueCost, cost(harness.Cost{Name: "web", Evictions: 2, ReadyBefore: 1, SecondsDown: 1}), "cost"},
		"a missed dip":      {TrueCost, cost(harness.Cost{Name: "web", Evictions: 1, ReadyBefore: 1, LowestReady: 1, SecondsDown: 1}), "cost"},
		"a shortened time":  {TrueCost, cost(harness.Cost{Name: "web", Evictions: 1, ReadyBefore: 1, SecondsDown: 0.4}), "cost"},
		"an admitted break": {TrueCost, cost(harness.Cost{Name: "web", Evictions: 1, Incomplete: true}), ""},

		"a lifted cordon": {HoldsKept, func(s *story) {
			s.cordon("a")
			s.Holds = []Hold{{Node: "a", Since: s.now()}}
			s.uncordon("a")
			s.cordon("a")
		}, "lifted"},
		"a lost reason": {HoldsKept, func(s *story) {
			s.Holds = []Hold{{Node: "a", Reason: "bad disk"}}
			s.edit("a", func(n *Node) { n.Cordoned, n.Mark = true, "bad disk" })
			s.edit("a", func(n *Node) { n.Mark = "kernel" })
		}, "lifted"},
		"a cordon is left":  {NothingLeft, func(s *story) { s.cordon("a") }, "cordoned"},
		"a taint is left":   {NothingLeft, func(s *story) { s.edit("a", func(n *Node) { n.Extras = "kubectl-ops/waiting" }) }, "waiting"},
		"a phase is left":   {NothingLeft, func(s *story) { s.edit("a", func(n *Node) { n.Mark = `{"roll":{"phase":"Ready"}}` }) }, "Ready"},
		"a surge is left":   {NothingLeft, func(s *story) { s.change(Pod{Name: "web-1", Surged: true}, false) }, "surged"},
		"the Lease is kept": {NothingLeft, func(s *story) { s.change(Lease{Name: "roll", Holder: "ci"}, false) }, "lease"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			c.tell(s)
			problems := s.Problems(c.check)
			if found := slices.ContainsFunc(problems, func(problem string) bool { return strings.Contains(problem, c.want) }); found != (c.want != "") {
				t.Errorf("got %q, want %q, in\n%s", problems, c.want, s.Timeline())
			}
		})
	}
}
