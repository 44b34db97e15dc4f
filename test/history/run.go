package history

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// The exit codes that the plugin documents.
const (
	Done        = 0
	Failed      = 1
	Refused     = 3
	TimedOut    = 4
	Stopped     = 5
	Interrupted = 130
	// Killed stands for the code of a process that kill -9 has ended.
	Killed = -1
)

// Run is one command.
type Run struct {
	// Args follow "kubectl ops".
	Args         []string
	Began, Ended Revision
	Code         int
	// Excused lists the codes besides Done that are right after what the test did to the run.
	Excused []int
	// Hung is set if the test gave up waiting for it.
	Hung bool
	// Paused is set if it was stopped for a while, so that it cannot know when things happened.
	Paused bool
	// Report is nil if it printed none.
	Report *harness.Report
	// Planned has the findings that came before its first cordon. They are from --events, which a
	// killed run leaves too.
	Planned []harness.Finding
}

func (r *Run) String() string { return fmt.Sprintf("the %s that began at %d", r.Args[0], r.Began) }

// Excuse adds to the codes that are right for the run.
func (r *Run) Excuse(codes ...int) { r.Excused = append(r.Excused, codes...) }

func (r *Run) has(flag string) bool {
	return slices.ContainsFunc(r.Args, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") })
}

func (r *Run) rolls() bool { return r.Args[0] == "roll" && r.Args[1] != "stop" && !r.has("--dry-run") }
