//go:build machines

package machines

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const (
	runs = 10
	// quietTime lets kube-proxy finish with a drain, so that its failures count for no other.
	quietTime = 3 * time.Second
)

func requestsToThreeReplicas(_ *testing.T, r rig) {
	r.compareDrains(r.app("web", 3).MaxUnavailable("1"))
}

func requestsToOneReplica(_ *testing.T, r rig) {
	r.compareDrains(r.app("web", 1), "--zero-downtime")
}

func requestsWithPreStop(t *testing.T, r rig) {
	ours := r.compareDrains(r.app("web", 1).Template(preStop), "--zero-downtime")
	harness.Equal(t, "failed requests", slices.Max(ours), 0)
}

// compareDrains moves the app back and forth, and sends requests through the node that stays. The two
// drains take turns so that each goes both ways. It logs the failed requests of each run, and returns ours.
func (r rig) compareDrains(app *harness.Workload, ourFlags ...string) []int {
	r.place(app)
	replicas := len(app.Pods())
	path := r.expose(app)
	commands := [][]string{append([]string{"ops", "drain"}, ourFlags...), {"drain"}}
	var failed [2][]int
	var took [2]time.Duration
	from, to := r.a, r.b
	for turn := range 2 * runs {
		who := (turn + 1) / 2 % 2
		failed[who] = append(failed[who], failedRequests("http://"+to.address+path, func() {
			started := time.Now()
			drain := r.Launch(r.Command("kubectl", slices.Concat(commands[who], []string{from.name, "--ignore-daemonsets"})...))
			drain.Patience = patience
			drain.Wait().WantExit(0)
			took[who] += time.Since(started)
			app.WaitReadyOn(to.name, replicas)
			time.Sleep(quietTime)
		}))
		r.T.Logf("kubectl %s: %v", commands[who], failed[who])
		r.Ops("uncordon", from.name).WantExit(0)
		from, to = to, from
	}
	load, _ := os.ReadFile("/proc/loadavg")
	for who, command := range commands {
		r.T.Logf("kubectl %s: failed requests %v, mean time %.1f s", command, failed[who], took[who].Seconds()/runs)
	}
	r.T.Logf("the host's load: %s", load)
	return failed[0]
}
