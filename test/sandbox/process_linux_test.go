package sandbox_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// The test runs itself as the parent, whose child holds a pipe open for as long as it lives.
func TestChildDiesWithItsParent(t *testing.T) {
	const parentVariable = "SANDBOX_TEST_PARENT"
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	if os.Getenv(parentVariable) != "" {
		child := exec.Command("sh", "-c", "echo started; exec sleep 600")
		child.Stdout = os.Stdout
		exited, err := sandbox.StartChild(child)
		must(err)
		<-exited
		return
	}

	reader, writer, err := os.Pipe()
	must(err)
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env, parent.Stdout = append(os.Environ(), parentVariable+"=1"), writer
	exited, err := sandbox.StartChild(parent)
	must(err)
	must(writer.Close())
	must(reader.SetReadDeadline(time.Now().Add(3 * time.Minute)))
	if line, err := bufio.NewReader(reader).ReadString('\n'); line != "started\n" {
		t.Fatalf("the child printed %q: %v", line, err)
	}

	must(parent.Process.Signal(syscall.SIGKILL))
	<-exited
	if _, err := io.ReadAll(reader); err != nil {
		t.Fatalf("the child outlived its parent: %v", err)
	}
}
