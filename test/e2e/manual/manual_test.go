// Package manual_test runs the examples in README.md and docs/. Package examples says how to
// mark them, and fixture_test.go what they can count on.
package manual_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/examples"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

const checkout = "../../.."

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// turns lets pages share one cluster: a page has the tokens to itself, and an example the nodes.
type turns struct{ tokens, nodes sync.Mutex }

func TestManual(t *testing.T) {
	e := harness.Shared(t)
	pages, err := examples.Pages(checkout)
	e.Check(err)
	apply(e, "testdata/cluster.yaml")
	restoreNodes(e)

	var shared turns
	ran := 0
	for _, page := range pages {
		runnable := slices.DeleteFunc(page.Examples, func(example examples.Example) bool { return !example.Run })
		if ran += len(runnable); len(runnable) > 0 {
			t.Run(page.Name, func(t *testing.T) { shared.runPage(harness.New(t), page.Name, runnable) })
		}
	}
	if ran == 0 {
		t.Error("found no example")
	}
}

func (s *turns) runPage(e *harness.Env, name string, page []examples.Example) {
	e.Kubectl("config", "set-context", "--current", "--namespace", "default").WantExit(0)
	e.Check(os.CopyFS(filepath.Join(e.Dir, "deploy"), os.DirFS(filepath.Join(checkout, "deploy"))))
	for _, example := range page {
		addScripts(e, example)
	}
	if slices.ContainsFunc(page, func(example examples.Example) bool { return strings.Contains(example.Script, "token") }) {
		s.tokens.Lock()
		defer s.tokens.Unlock()
		restoreTokens(e)
	}
	for _, example := range page {
		if result := s.run(e, example); result.Code != example.Exit {
			e.T.Fatalf("%s:%d: exit %d, want %d", name, example.Line, result.Code, example.Exit)
		}
	}
}

func (s *turns) run(e *harness.Env, example examples.Example) *harness.Result {
	if regexp.MustCompile(`plan|drain|roll|cordon|node|shop`).MatchString(example.Script) {
		s.nodes.Lock()
		defer s.nodes.Unlock()
		writes := len(e.Requests().Changes())
		defer func() {
			if len(e.Requests().Changes()) > writes {
				restoreNodes(e)
			}
		}()
	}
	return e.Run("bash", "-euo", "pipefail", "-c", guarded(e, example))
}

// guarded keeps an early failure from passing for the exit code of the last command.
func guarded(e *harness.Env, example examples.Example) string {
	if example.Exit == 0 {
		return example.Script
	}
	file, err := example.Parse()
	e.Check(err)
	last := file.Stmts[len(file.Stmts)-1].Pos().Offset()
	return fmt.Sprintf("trap 'exit 125' EXIT\n%s\ntrap - EXIT\n%s", example.Script[:last], example.Script[last:])
}

// reboot gives a node a new boot ID without --subresource, which kubectl 1.23 lacks. It drops
// the resource version, so that the write cannot conflict. Its daemons then start anew.
const reboot = `kubectl get node "$NODE_NAME" -o json | sed -e '/"resourceVersion"/d' -e 's/"bootID": "/&again-/' |
	kubectl replace --raw "/api/v1/nodes/$NODE_NAME/status" -f - >/dev/null
kubectl delete pods -n kube-system --field-selector "spec.nodeName=$NODE_NAME" --wait=false >/dev/null
`

// addScripts stands in for the reader's own scripts, which an example calls as ./NAME.sh.
func addScripts(e *harness.Env, example examples.Example) {
	for _, name := range regexp.MustCompile(`\./[\w-]+\.sh`).FindAllString(example.Script, -1) {
		script := "#!/bin/sh\ncat >/dev/null\n"
		if strings.Contains(name, "reboot") || strings.Contains(name, "patch") {
			script += reboot
		}
		e.WriteProgram(name, script)
	}
}
