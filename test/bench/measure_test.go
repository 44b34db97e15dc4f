package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/provision"
)

// measurement is the cost of one command, and one row of a table.
type measurement struct {
	name     string
	started  time.Time
	time     time.Duration
	requests int
	// peakMemory is in bytes: the most that any one of the command's processes held.
	peakMemory int64
	// extra adds columns; every row of a table has the same ones.
	extra  []column
	output *harness.Result
}

type column struct{ header, value string }

// with adds a column of the benchmark's own.
func (m measurement) with(header, value string) measurement {
	m.extra = append(m.extra, column{header, value})
	return m
}

// measure runs a command that must succeed. Ours is measure(shell, "kubectl", "ops", ...),
// so its figures include kubectl's start.
func measure(shell harness.Shell, program string, args ...string) measurement {
	shell.T.Helper()
	m := measureAnyExit(shell, program, args...)
	m.output.WantExit(0)
	return m
}

// measureAnyExit leaves it to the caller to check the exit code.
func measureAnyExit(shell harness.Shell, program string, args ...string) measurement {
	t := shell.T
	t.Helper()
	figures := filepath.Join(t.TempDir(), "figures")
	cmd := shell.Command(build(shell, "measure"), append([]string{figures, program}, args...)...)
	before := len(shell.Requests())
	started := time.Now()
	process := shell.Launch(cmd)
	process.Patience = time.Hour

	m := measurement{started: started, output: process.Wait()}
	m.requests = len(shell.Requests()) - before
	m.readFigures(t, figures)
	return m
}

// readFigures reads the file that cmd/measure wrote.
func (m *measurement) readFigures(t testing.TB, figures string) {
	t.Helper()
	text, err := os.ReadFile(figures)
	if err == nil {
		_, err = fmt.Sscan(string(text), &m.time, &m.peakMemory)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// build compiles a program under cmd and returns its path.
func build(shell harness.Shell, name string) string {
	shell.T.Helper()
	path, err := provision.Build(shell.T.Context(), "./test/bench/cmd/"+name)
	if err != nil {
		shell.T.Fatal(err)
	}
	return path
}

// size is full, or small under BENCH_SMALL.
func size(full, small int) int {
	if os.Getenv("BENCH_SMALL") != "" {
		return small
	}
	return full
}
