package plan

import (
	"slices"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// scene is a node a that is to be drained, a node b for its pods, and the workload in question.
type scene struct {
	*harness.Env
	a, b string
	app  *harness.Workload
	// flags are those of the plan and of the drain.
	flags []string
}

// situation is a scene with a finding, and what comes of each of the finding's fixes.
type situation struct {
	name, severity, reason, says string
	create                       func(*scene)
	// fixes has all that the finding prints, in their order.
	fixes []fixTest
}

// fixTest follows one fix. Its flags or its command are pasted into a shell as printed.
type fixTest struct {
	says string
	// do carries out a fix that is for a person, and during is what the drain then waits for.
	do, during func(*scene)
	// keeps is how many ready pods the workload has throughout.
	keeps int
	after func(*scene)
}

func followFixes(t *testing.T, situations []situation) {
	t.Parallel()
	for _, situation := range situations {
		for i, fix := range situation.fixes {
			t.Run(situation.name+"/"+fix.says, func(t *testing.T) {
				e := harness.New(t)
				s := &scene{Env: e, a: e.OldNode("a"), b: e.Node("b")}
				situation.create(s)
				finding := s.finding(situation)
				if len(finding.Fixes) != len(situation.fixes) {
					t.Fatalf("got %d fixes, want %d: %s", len(finding.Fixes), len(situation.fixes), finding.Fix)
				}
				s.follow(finding, finding.Fixes[i], fix)
			})
		}
	}
}

func (s *scene) finding(of situation) harness.Finding {
	s.T.Helper()
	findings := planned(s.Shell, 3, append([]string{s.a, "--fail-on=risk"}, s.flags...)...).Findings
	i := slices.IndexFunc(findings, func(finding harness.Finding) bool {
		return finding.Severity == of.severity && finding.Reason == of.reason && strings.Contains(finding.Message, of.says)
	})
	if i < 0 {
		s.T.Fatalf("no %s %s says %q", of.severity, of.reason, of.says)
	}
	return findings[i]
}

// follow takes in --fail-on=stall, so that a fix which leaves a Stall behind fails at once.
func (s *scene) follow(finding harness.Finding, fix harness.Fix, test fixTest) {
	s.T.Helper()
	flags, command := shellescape.QuoteCommand(fix.Flags), shellescape.QuoteCommand(fix.Command)
	if !strings.Contains(fix.Description+" "+flags+" "+command, test.says) || !strings.Contains(finding.Fix, flags+command) {
		s.T.Fatalf("got %+v, printed in %q; want a fix that says %q", fix, finding.Fix, test.says)
	}
	history := s.WatchAvailability()
	if test.do != nil {
		test.do(s)
	}
	if command != "" {
		s.Run("sh", "-c", command).WantExit(0)
	}
	arguments := shellescape.QuoteCommand(append([]string{s.a, "--fail-on=stall"}, s.flags...)) + " " + flags
	s.Eventually("the plan to pass", func() bool { return s.Run("sh", "-c", "kubectl ops plan "+arguments).Code == 0 })
	drain := s.Launch(s.Command("sh", "-c", "exec kubectl ops drain "+arguments))
	if test.during != nil {
		drain.WaitFor("waiting for")
		test.during(s)
	}
	drain.Wait().WantExit(0)
	history.WantAtLeast(test.keeps, s.app)
	if test.after != nil {
		test.after(s)
	}
}

// scaleTo adds replicas, which the taint on a keeps off that node.
func scaleTo(kind, replicas string) func(*scene) {
	return func(s *scene) {
		before := len(s.app.Pods().Ready())
		s.Kubectl("scale", kind, s.app.Name, "--replicas", replicas).WantExit(0)
		s.Kubectl("rollout", "status", kind, s.app.Name).WantExit(0)
		s.app.WaitReady(before + 1)
	}
}

func patch(kind, name, spec string) func(*scene) {
	return func(s *scene) { s.Kubectl("patch", kind, name, "--type=merge", "-p", `{"spec":`+spec+`}`).WantExit(0) }
}

func addNode(s *scene) { s.Node("c") }

func readyOnB(pods int) func(*scene) { return func(s *scene) { s.app.WaitReadyOn(s.b, pods) } }
