package bench

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// BenchmarkRollReboot measures how soon a roll with no flag gives the place of a node that has
// rebooted to the next: from the moment at which its daemon may be ready, to the next cordon.
func BenchmarkRollReboot(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	e.RealLeases = true
	nodes := e.Nodes("pool", size(4, 2))
	e.DaemonSet("agent").Create()
	const step = 700 * time.Millisecond
	// A real machine is silent for about 30 s. After less than 20 s, the roll also awaits a second renewal.
	reboot := standin.Reboot{DownIn: step, QuietFor: 22 * time.Second, PostsIn: step, StaleFor: step, PodsIn: step}
	inService := make(chan time.Time, len(nodes))
	command := standin.StartProgram(e, false, func(ctx context.Context, e *harness.Env, node string) error {
		defer func() { inService <- time.Now() }()
		return reboot.Do(ctx, e, node)
	})
	measure(e.Shell, "kubectl", append([]string{"ops", "roll", "-l", e.Pool, "--events=events", "--"}, command.Args()...)...)

	var cordons []time.Time
	for _, event := range harness.ReadEvents(b, filepath.Join(e.Dir, "events")) {
		if event.Type == "NodeCordoned" {
			cordons = append(cordons, event.Time)
		}
	}
	var delays []time.Duration
	for _, cordon := range cordons[1:] {
		delays = append(delays, cordon.Sub(<-inService).Round(time.Millisecond))
	}
	slices.Sort(delays)
	fmt.Printf("\nFrom a node in service to the next cordon, %d times: median %s, from %s to %s\n",
		len(delays), delays[len(delays)/2], delays[0], delays[len(delays)-1])
}
