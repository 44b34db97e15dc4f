package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// Process is a running command. kubectl replaces itself with the plugin, so
// signals reach the plugin.
type Process struct {
	// Patience bounds each wait; a long benchmark may raise it.
	Patience time.Duration

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr Buffer
	exited         <-chan struct{}
}

// Buffer is text that one goroutine writes while another reads it.
type Buffer struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.Write(data)
}

func (b *Buffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.text.String()
}

// Launch starts a Command, capturing each stream that the caller has not set.
// Its process group is killed when the test ends.
func (s Shell) Launch(cmd *exec.Cmd) *Process {
	s.T.Helper()
	p := &Process{Patience: Patience, t: s.T, cmd: cmd}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	// An orphaned child may hold the pipes open after a kill.
	cmd.WaitDelay = 5 * time.Second
	var err error
	p.exited, err = sandbox.StartChild(cmd)
	check(s.T, err)
	s.T.Cleanup(func() {
		if p.Running() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			p.Kill()
		}
		if s.T.Failed() {
			s.T.Log(p.Output())
		}
	})
	return p
}

// Running reports whether the command has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Output returns what has been printed so far. Its Code is -1 while the command
// runs, and if a signal killed it.
func (p *Process) Output() *Result {
	code := -1
	if !p.Running() {
		code = p.cmd.ProcessState.ExitCode()
	}
	line := filepath.Base(p.cmd.Path) + " " + strings.Join(p.cmd.Args[1:], " ")
	return &Result{Code: code, Stdout: p.stdout.String(), Stderr: p.stderr.String(), t: p.t, command: line}
}

// WaitFor waits for a line, on stdout or stderr, that holds all the texts.
func (p *Process) WaitFor(texts ...string) *Process {
	p.t.Helper()
	deadline := time.Now().Add(p.Patience)
	for {
		running := p.Running()
		if len(p.Output().Lines(texts...)) > 0 {
			return p
		}
		if !running || time.Now().After(deadline) {
			p.t.Fatalf("no line with %q came", texts)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Wait waits for the command to exit.
func (p *Process) Wait() *Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(p.Patience):
		p.t.Fatalf("%s is still running after %s", p.Output().command, p.Patience)
	}
	return p.Output()
}

// Signal sends a signal to the command, which must still be running.
func (p *Process) Signal(signal os.Signal) *Process {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(signal))
	return p
}

// SignalIfRunning is Signal for a command that may have exited.
func (p *Process) SignalIfRunning(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal) // the only error is that it has exited
}

// Interrupt is Ctrl-C, and then Wait.
func (p *Process) Interrupt() *Result {
	p.t.Helper()
	return p.Signal(os.Interrupt).Wait()
}

// Kill is kill -9, and then Wait. The command may have exited already.
func (p *Process) Kill() *Result {
	p.t.Helper()
	_ = p.cmd.Process.Kill()
	return p.Wait()
}
