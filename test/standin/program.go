package standin

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// Program is a COMMAND for roll whose work is done in the test's process, so that it goes on when
// the roll is killed, as a machine's would. It makes no request as the roll's user.
type Program struct {
	// Exit is its exit code, such as ssh's 255 when the machine goes down.
	Exit int

	folder string

	mutex   sync.Mutex
	nodes   []string
	working int
}

// Work is what a COMMAND sets off for a node.
type Work func(ctx context.Context, e *harness.Env, node string) error

// Once makes work safe to repeat: a later run for a node only waits for the first.
func Once(work Work) Work {
	var runs sync.Map
	return func(ctx context.Context, e *harness.Env, node string) error {
		first, _ := runs.LoadOrStore(node, sync.OnceValue(func() error { return work(ctx, e, node) }))
		return first.(func() error)()
	}
}

// Args returns the command line, to put after "--". It acts on the node in NODE_NAME.
func (p *Program) Args() []string {
	// It asks by creating a file, and exits when that is removed.
	const script = `request="$0/$NODE_NAME@$$"; : >"$request"; while [ -e "$request" ]; do sleep 0.05; done; exit $1`
	return []string{"sh", "-c", script, p.folder, strconv.Itoa(p.Exit)}
}

// Nodes returns the nodes for which it has run so far, in order.
func (p *Program) Nodes() []string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return slices.Clone(p.nodes)
}

// Idle reports whether all the work that it has set off is over.
func (p *Program) Idle() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.working == 0
}

// StartProgram calls work for each run. With wait, the command exits only when that has returned.
func StartProgram(e *harness.Env, wait bool, work Work) *Program {
	e.T.Helper()
	p, ctx := &Program{folder: e.T.TempDir()}, e.T.Context()
	var group sync.WaitGroup
	e.T.Cleanup(group.Wait)
	serve := func(node, request string) {
		if !wait {
			_ = os.Remove(request) // only this goroutine removes it
		}
		if err := work(ctx, e, node); err != nil && ctx.Err() == nil {
			e.T.Errorf("the stand-in for COMMAND failed on %s: %v", node, err)
		}
		_ = os.Remove(request)
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.working--
	}
	group.Go(func() {
		for seen := map[string]bool{}; sleep(ctx, 20*time.Millisecond) == nil; {
			requests, _ := os.ReadDir(p.folder) // it exists until the test ends
			for _, request := range requests {
				if seen[request.Name()] {
					continue
				}
				seen[request.Name()] = true
				node, _, _ := strings.Cut(request.Name(), "@")
				p.mutex.Lock()
				p.nodes, p.working = append(p.nodes, node), p.working+1
				p.mutex.Unlock()
				group.Go(func() { serve(node, filepath.Join(p.folder, request.Name())) })
			}
		}
	})
	return p
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func pause(ctx context.Context, delay time.Duration) func() error {
	return func() error { return sleep(ctx, delay) }
}
