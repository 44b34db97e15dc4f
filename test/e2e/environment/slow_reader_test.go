package environment_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// intoFullPipe starts the plugin with both streams on a pipe that has no room, as under a pager.
func intoFullPipe(e *harness.Env, args ...string) (*harness.Process, *os.File) {
	e.T.Helper()
	reader, writer := e.FullPipe()
	defer writer.Close()
	return e.StartInto(writer, args...), reader
}

func TestFullPipeDoesNotHoldUpASurge(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	web := e.Deployment("web", 1).On(a).Create()
	drain, reader := intoFullPipe(e, "drain", a, "--zero-downtime")
	web.WaitReadyOn(b, 1)
	e.Eventually("the old pod to go", func() bool { return len(e.Pods().On(a)) == 0 })

	output, err := io.ReadAll(reader)
	e.Check(err)
	drain.Wait().WantExit(0)
	harness.Equal(t, "the output came in the end", strings.Contains(string(output), "node/"+a+" drained\n"), true)
}

func TestFullPipeDoesNotHoldUpTheUndo(t *testing.T) {
	t.Parallel()
	for flag, code := range map[string]int{"--timeout=0": 130, "--timeout=6s": 4} {
		t.Run(flag, func(t *testing.T) {
			e := harness.New(t)
			a := e.OldNode("a")
			e.Node("b")
			web := e.Deployment("web", 1).On(a).ReplacementsUnready().Create()
			original := web.PodName()
			drain, _ := intoFullPipe(e, "drain", a, "--zero-downtime", "--uncordon-on-failure", "-o", "json", flag)
			if code == 130 {
				e.Eventually("the surge", func() bool { return len(e.Pods()) == 2 })
				drain.Signal(os.Interrupt)
			}
			drain.Wait().WantExit(code)
			harness.Equal(t, "cordoned", e.Cordoned(a), false)
			harness.Equal(t, "the pod's owners", len(e.GetPod(original).OwnerReferences), 1)
			e.Eventually("the replacement to go", func() bool { return len(e.Pods()) == 1 })
		})
	}
}

// slowReader takes nothing until it is released.
type slowReader struct {
	released chan struct{}
	text     strings.Builder
}

func (s *slowReader) Write(text []byte) (int, error) {
	<-s.released
	return s.text.Write(text)
}

func TestLastLinesOfCommandReachASlowReader(t *testing.T) {
	e := harness.New(t)
	node := e.Node("a")
	args := rollArgs(e, node, "--events", "events", "--", "sh", "-c", "seq 20000; echo the disk is full; exit 1")
	command := e.Command("kubectl", append([]string{"ops"}, args...)...)
	stderr := &slowReader{released: make(chan struct{})}
	command.Stderr = stderr
	roll := e.Launch(command)
	waitForEvent(e, "Finished")
	close(stderr.released)
	roll.Wait().WantExit(1)
	harness.Equal(t, "lines of COMMAND", strings.Count(stderr.text.String(), "["+node+"] "), 20001)
	harness.Equal(t, "its last line", strings.Contains(stderr.text.String(), "] the disk is full\n"), true)
}
