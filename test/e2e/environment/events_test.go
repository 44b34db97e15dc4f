package environment_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// readEvents reads the file "events", and takes the time off each.
func readEvents(e *harness.Env) []harness.Event {
	e.T.Helper()
	events := harness.ReadEvents(e.T, filepath.Join(e.Dir, "events"))
	for i := range events {
		harness.Equal(e.T, "the time is missing", events[i].Time.IsZero(), false)
		events[i].Time = time.Time{}
	}
	return events
}

func waitForEvent(e *harness.Env, eventType string) {
	e.T.Helper()
	e.Eventually("the event "+eventType, func() bool {
		return slices.ContainsFunc(readEvents(e), func(next harness.Event) bool { return next.Type == eventType })
	})
}

func TestEventsTellARollAsItHappens(t *testing.T) {
	e := harness.New(t)
	a := e.OldNode("a")
	e.Node("b")
	pod := e.Namespace + "/" + e.Deployment("web", 1).On(a).MaxUnavailable("0").Create().PodName()
	roll := e.Start(rollArgs(e, a, "--events", "events", "--", "true")...)
	waitForEvent(e, "Waiting")
	e.DeleteBudget("web")
	roll.Wait().WantExit(0)

	rest := readEvents(e)
	for _, want := range []harness.Event{
		{Type: "NodeCordoned", Node: a, Phase: "Plan"},
		{Type: "Waiting", Node: a, Phase: "Drain", Pod: pod, Wait: struct{ Reason string }{"Budget"}},
		{Type: "PodEvicted", Node: a, Phase: "Drain", Pod: pod},
		{Type: "PhaseStarted", Node: a, Phase: "Command"},
		{Type: "Finished", Outcome: "Rolled"},
	} {
		i := slices.Index(rest, want)
		if i < 0 {
			t.Fatalf("no %+v in %+v", want, rest)
		}
		rest = rest[i+1:]
	}
	harness.Equal(t, "events after Finished", len(rest), 0)
}

func TestEventsEndWithTheOutcome(t *testing.T) {
	e := harness.New(t)
	node := e.Node("a")
	e.Pod("bare").On(node).StopsIn(time.Hour).Create()
	drain := func(args ...string) *harness.Process {
		return e.Start(append([]string{"drain", "--events", "events"}, args...)...)
	}
	drain(node).Wait().WantExit(3)
	drain("no-such-node").Wait().WantExit(1)
	drain(node, "--context", "typo").Wait().WantExit(1)
	drain(node, "--force", "--dry-run=true").Wait().WantExit(0).WantStdout("(dry run)")
	drain(node, "--force", "--dry-run=false").WaitFor("evicting pod").Interrupt().WantExit(130)
	drain(node, "--force", "--timeout=1s").Wait().WantExit(4)
	// COMMAND would outlast the first signal by some seconds.
	roll := e.Start(rollArgs(e, e.Node("b"), "--events", "events", "--", "sh", "-c", `trap "echo caught" INT; `+untilGo)...)
	roll.WaitFor("started").Signal(os.Interrupt).WaitFor("caught").Interrupt().WantExit(130)

	var outcomes []string
	for _, event := range readEvents(e) {
		if event.Type == "Finished" {
			outcomes = append(outcomes, event.Outcome)
		}
	}
	harness.Equal(t, "outcomes", strings.Join(outcomes, " "), "Refused Failed Failed Planned Interrupted TimedOut Interrupted")
}

func TestEventsFileThatCannotBeWritten(t *testing.T) {
	e := harness.New(t)
	node := e.Node("a")
	e.Ops("drain", node, "--events", "no-such-folder/events").WantExit(2).WantStderr("no-such-folder")
	e.Ops("drain", node, "--events=").WantExit(2)
	harness.Equal(t, "cordoned", e.Cordoned(node), false)

	e.Check(syscall.Mkfifo(filepath.Join(e.Dir, "unread"), 0o600))
	e.Start("drain", node, "--events", "unread").WaitFor(" drained").Interrupt().WantStderr("the --events file is incomplete")
}
