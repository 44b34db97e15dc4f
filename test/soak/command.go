package soak

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/history"
)

const (
	// longestRun ends a command that keeps changing the cluster, and never finishes.
	longestRun = 10 * time.Minute
	poll       = 20 * time.Millisecond
)

// Environment is what a command has to put up with from start to end. The zero value is a good one.
type Environment struct {
	// Seed picks the requests that fail, and FaultShare is how many do.
	Seed       uint64
	FaultShare float64
	// Unauthorized makes some of the faults 401s, once the credentials have worked.
	Unauthorized bool
	Latency      time.Duration
	HTTP2        bool
	// FullPipes gives it a stdout and a stderr that nobody reads until its work has ended.
	FullPipes bool
	// HeldWrite, unless it is zero, holds back that write to a node or a pod until Command.Midway.
	HeldWrite int
}

// Command is a kubectl ops that runs behind a fault proxy, and is recorded in a history.
type Command struct {
	Run   *history.Run
	Proxy *faultproxy.Proxy
	// GiveUp, if set, says when the operator loses patience and presses Ctrl-C.
	GiveUp func() bool

	e        *harness.Env
	recorder *history.Recorder
	process  *harness.Process
	began    time.Time
	// firstRequest is nil until there has been one.
	firstRequest atomic.Pointer[time.Time]
	// events is the file of --events.
	events         string
	stdout, stderr *fullPipe
	// held is closed when the held write arrives, and release lets it go on.
	held    chan struct{}
	release func()
}

// Start starts a drain or a roll, adding --events.
func Start(e *harness.Env, recorder *history.Recorder, environment Environment, args ...string) *Command {
	e.T.Helper()
	c := &Command{e: e, recorder: recorder, began: time.Now(), events: filepath.Join(e.T.TempDir(), "events"), held: make(chan struct{})}
	shell, proxy := e.WithFaults(c.chooser(environment))
	c.Proxy = proxy
	if proxy.SetLatency(environment.Latency); environment.HTTP2 {
		proxy.UseHTTP2()
	}
	cmd := shell.Command("kubectl", slices.Concat([]string{"ops", args[0], "--events", c.events}, args[1:])...)
	if environment.FullPipes {
		c.stdout, c.stderr = newFullPipe(e), newFullPipe(e)
		cmd.Stdout, cmd.Stderr = c.stdout.writer, c.stderr.writer
		defer c.stdout.writer.Close()
		defer c.stderr.writer.Close()
	}
	c.Run = recorder.Begin(args...)
	c.process = shell.Launch(cmd)
	return c
}

func (c *Command) chooser(environment Environment) faultproxy.Chooser {
	var extra []faultproxy.Fault
	if environment.Unauthorized {
		extra = append(extra, faultproxy.Unauthorized)
	}
	choose := faultproxy.Random(environment.Seed, environment.FaultShare, extra...)
	released, ended := make(chan struct{}), c.e.T.Context().Done()
	c.release = sync.OnceFunc(func() { close(released) })
	var writes atomic.Int64
	return func(r *http.Request) faultproxy.Fault {
		c.firstRequest.CompareAndSwap(nil, new(time.Now()))
		toNodeOrPod := strings.Contains(r.URL.Path, "/nodes/") || strings.Contains(r.URL.Path, "/pods/")
		if faultproxy.IsWrite(r) && toNodeOrPod && writes.Add(1) == int64(environment.HeldWrite) {
			close(c.held)
			select {
			case <-released:
			case <-ended:
			}
		}
		if fault := choose(r); fault != faultproxy.Unauthorized || writes.Load() > 0 {
			return fault
		}
		return faultproxy.None
	}
}

// Midway waits for the held write, calls act, and lets the write go on. It reports false, and
// calls nothing, if the command ended with fewer writes.
func (c *Command) Midway(act func()) bool {
	c.e.T.Helper()
	defer c.release()
	arrived := func() bool {
		select {
		case <-c.held:
			return true
		default:
			return false
		}
	}
	if c.await(func() bool { return arrived() || c.workEnded() }); !arrived() {
		return false
	}
	act()
	return true
}

// Elapsed is the time since the first request, which leaves out the start of kubectl.
func (c *Command) Elapsed() time.Duration {
	return time.Since(ptr.Deref(c.firstRequest.Load(), time.Now()))
}

// Kill is kill -9.
func (c *Command) Kill() {
	c.e.T.Helper()
	c.Run.Excuse(history.Killed)
	c.signal("kill -9", syscall.SIGKILL)
}

// Interrupt is Ctrl-C.
func (c *Command) Interrupt() {
	c.e.T.Helper()
	c.Run.Excuse(history.Interrupted)
	c.signal("Ctrl-C", syscall.SIGINT)
}

// Pause stops the process while meanwhile runs, as closing a laptop does.
func (c *Command) Pause(meanwhile func()) {
	c.e.T.Helper()
	c.Run.Paused = true
	c.signal("SIGSTOP", syscall.SIGSTOP)
	meanwhile()
	c.signal("SIGCONT", syscall.SIGCONT)
}

// Silence makes the open connections carry nothing more, without closing them.
func (c *Command) Silence() {
	c.e.T.Helper()
	c.recorder.Note("silence for " + c.Run.String())
	c.Proxy.Silence()
}

func (c *Command) signal(name string, signal syscall.Signal) {
	c.e.T.Helper()
	c.process.SignalIfRunning(signal)
	c.recorder.Note(name + " for " + c.Run.String())
}

// Wait returns the finished Run. It kills a command that hangs.
func (c *Command) Wait() *history.Run {
	c.e.T.Helper()
	c.release()
	if c.stdout != nil {
		c.await(c.workEnded)
		c.stdout.startReading()
		c.stderr.startReading()
	}
	c.await(func() bool { return false })
	result := c.process.Wait()
	c.Run.Code = result.Code
	c.recorder.End(c.Run)
	if c.stdout != nil {
		result.Stdout, result.Stderr = c.stdout.text(), c.stderr.text()
		c.e.T.Cleanup(func() {
			if c.e.T.Failed() {
				c.e.T.Log("once its pipes were read:", result)
			}
		})
	}
	if report := new(harness.Report); json.Unmarshal([]byte(result.Stdout), report) == nil {
		c.Run.Report = report
	}
	for _, event := range harness.ReadEvents(c.e.T, c.events) {
		// A drain plans again behind its cordon, and before its first eviction.
		if event.Type == "PodEvicting" || event.Type == "NodeCordoned" && c.Run.Args[0] == "roll" {
			break
		}
		if event.Finding != nil {
			c.Run.Planned = append(c.Run.Planned, *event.Finding)
		}
	}
	return c.Run
}

// await returns once the condition holds or the command has exited.
func (c *Command) await(condition func() bool) {
	for c.process.Running() && !condition() {
		if c.GiveUp != nil && c.GiveUp() {
			c.GiveUp = nil
			c.Interrupt()
		}
		if c.recorder.Stalled() || time.Since(c.began) > longestRun {
			c.Run.Hung = true
			c.process.Kill()
		}
		time.Sleep(poll)
	}
}

// workEnded tells a command that only waits for its output to be read.
func (c *Command) workEnded() bool {
	if c.stdout == nil {
		return false
	}
	// This is polled, so it decodes nothing.
	text, _ := os.ReadFile(c.events)
	return bytes.Contains(text, []byte(`"type":"Finished"`))
}
