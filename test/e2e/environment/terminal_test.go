package environment_test

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/screen"
)

// terminal runs one command with a pseudo-terminal for its output.
type terminal struct {
	process *harness.Process
	closed  chan struct{}
	output  harness.Buffer
}

func startInTerminal(e *harness.Env, shell harness.Shell, columns uint16, args ...string) *terminal {
	master, device, err := pty.Open()
	e.Check(err)
	defer device.Close()
	e.Check(pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: columns}))
	t := &terminal{process: shell.StartInto(device, args...), closed: make(chan struct{})}
	go func() {
		defer close(t.closed)
		defer master.Close()
		_, _ = io.Copy(&t.output, master) // Linux reports the end as an error
	}()
	return t
}

func (t *terminal) text() string {
	return strings.ReplaceAll(t.output.String(), "\r\n", "\n")
}

func (t *terminal) finish() string {
	t.process.Wait().WantExit(0)
	<-t.closed
	return t.text()
}

// drainInTerminal holds a pod up until the text shows, and returns all that was printed.
func drainInTerminal(e *harness.Env, columns uint16, until string, variables ...string) (node, output string) {
	node = e.OldNode("a")
	e.Node("b")
	e.Deployment("web", 2).On(node).MaxUnavailable("0").Create()
	terminal := startInTerminal(e, e.WithEnv(variables...), columns, "drain", node)
	e.Eventually(until, func() bool { return strings.Contains(terminal.text(), until) })
	e.DeleteBudget("web")
	return node, terminal.finish()
}

func TestFooterFitsTheTerminalAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"TERM=xterm-256color", "NO_COLOR=1"} {
		t.Run(variable, func(t *testing.T) {
			const columns = 72
			node, output := drainInTerminal(harness.New(t), columns, "0/2 pods, waiting for budget", variable)
			for _, frame := range screen.Frames(output) {
				for _, line := range frame.Footer {
					if len(line) >= columns {
						t.Errorf("wider than the terminal: %q", line)
					}
				}
			}
			last := screen.After(output)
			harness.Equal(t, "lines of the footer at the end", len(last.Footer), 0)
			text, colored := strings.Join(last.Lines, "\n")+"\n", "\x1b[1;35mStall:\x1b[0m"
			harness.Equal(t, "colour", strings.Contains(text, colored), variable != "NO_COLOR=1")
			wantPlainLog(t, node, strings.ReplaceAll(text, colored, "Stall:"))
			harness.Equal(t, "times on a terminal", timestamp().MatchString(text), false)
		})
	}
}

func TestFooterNamesTheNodesOfARoll(t *testing.T) {
	e := harness.New(t)
	nodes := e.Nodes("n", 3)
	terminal := startInTerminal(e, e.Shell, 80, rollArgs(e, "-l", e.Pool, "--", "sh", "-c", "mkdir first || until [ -e go ]; do sleep 0.05; done")...)
	want := regexp.MustCompile(`^\[#+ +\] 1/3 nodes in \d+s, about \d+s left\n  ` + e.Namespace + `-n\S+  Command +\d+s  waiting for COMMAND to exit$`)
	e.Eventually("the footer", func() bool { return want.MatchString(strings.Join(screen.After(terminal.text()).Footer, "\n")) })
	e.WriteFile("go", "")
	harness.Equal(t, "nodes rolled", strings.Count(terminal.finish(), " rolled\n"), len(nodes))
}

func timestamp() *regexp.Regexp { return regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ `) }

func TestTerminalThatIsALog(t *testing.T) {
	t.Parallel()
	for _, variable := range []string{"CI=true", "TERM=dumb"} {
		t.Run(variable, func(t *testing.T) {
			node, output := drainInTerminal(harness.New(t), 80, "waiting for", variable)
			harness.Equal(t, "times in a log", timestamp().MatchString(output), true)
			wantPlainLog(t, node, output)
		})
	}
}

func TestLogInAPipe(t *testing.T) {
	e := harness.New(t)
	node := e.Node("a")
	e.Pod("slow").On(node).StopsIn(time.Second).Create()
	wantPlainLog(t, node, e.Run("sh", "-c", "kubectl ops drain --force "+node+" 2>&1").WantExit(0).Stdout)
}

func wantPlainLog(t *testing.T, node, output string) {
	t.Helper()
	if strings.ContainsAny(output, "\x1b\r") || strings.Contains(output, " nodes in ") {
		t.Errorf("an escape sequence or a footer is left in %q", output)
	}
	if !strings.Contains(output, "node/"+node+" cordoned\n") || !strings.HasSuffix(output, "\nnode/"+node+" drained\n") {
		t.Errorf("the first or last result is not whole in %q", output)
	}
}

func TestTableIsNotCutToANarrowTerminal(t *testing.T) {
	e := harness.New(t)
	node := e.Node("a")
	e.DaemonSet("agent").Create()
	args := []string{"plan", node, "--required"}
	harness.Equal(t, "the table", startInTerminal(e, e.Shell, 20, args...).finish(), e.Ops(args...).WantExit(0).WantStdout("agent-").Stdout)
}

func TestHelpFitsANarrowTerminal(t *testing.T) {
	const columns = 50
	e := harness.New(t)
	help := startInTerminal(e, e.Shell, columns, "drain", "--help").finish()
	prose, _, _ := strings.Cut(help, "Usage:")
	_, flags, _ := strings.Cut(help, "Flags:")
	for line := range strings.SplitSeq(prose+flags, "\n") {
		if len(line) > columns {
			t.Errorf("wider than the terminal: %q", line)
		}
	}
	harness.Equal(t, "drain's flags, and not kubectl's", strings.Contains(flags, "--force") && !strings.Contains(flags, "--client-key"), true)
	e.Ops("options").WantExit(0).WantStdout("--client-key")
	e.Ops("help", "drian").WantExit(2).WantStderr("did you mean drain?")
}
