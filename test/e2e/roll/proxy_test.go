package roll_test

import (
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestAProxysNotFoundAfterCommandIsAnOutage(t *testing.T) {
	const outage = 8
	p := newPool(t)
	a := p.Node("a")
	var requests atomic.Int32
	shell, proxy := p.WithFaults(func(*http.Request) faultproxy.Fault {
		if _, err := os.Stat(filepath.Join(p.Dir, "ended")); err == nil && requests.Add(1) <= outage {
			return faultproxy.NoRoute
		}
		return faultproxy.None
	})

	roll := shell.Start(p.line("touch ended", "--expect-reboot")...).WaitFor("its boot ID has not changed")
	p.reboot(a, "boot-1")

	roll.Wait().WantExit(0).WantStdout("node/" + a + " rolled")
	p.wantCordoned()
	harness.Equal(t, "refusals", proxy.Injected()[faultproxy.NoRoute], outage)
}
