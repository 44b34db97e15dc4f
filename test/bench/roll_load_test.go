package bench

import (
	"fmt"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// BenchmarkRollLoad measures what each node of a roll costs the server, in a small cluster and a large one.
func BenchmarkRollLoad(b *testing.B) {
	const podsPerNode, replicas, width = 2, 3, 6
	table := printers.Table{Headers: []string{"FLAGS", "NODES", "REQUESTS A NODE", "KIB READ A NODE", "MOST OPEN WATCHES", "LISTS OF ALL PODS"}}
	for _, flag := range []string{"default", "--zero-downtime=false", "--zero-downtime"} {
		for _, count := range []int{size(30, 6), size(300, 12)} {
			b.Run(fmt.Sprint(flag, "/", count), func(b *testing.B) {
				e := harness.Private(b, sandbox.Options{})
				nodes := e.Nodes("pool", count)
				var workloads []*harness.Workload
				for first := 0; first < count*podsPerNode; first += replicas {
					hosts := nodes[first%count:][:replicas]
					workloads = append(workloads, e.Deployment(fmt.Sprint("app-", first), replicas).On(hosts...).MaxUnavailable("1").Service())
				}
				e.Create(workloads...)
				e.DaemonSet("agent").Create()

				shell, load := withLoadMeter(e)
				args := []string{"ops", "roll", "-l", e.Pool, noReboot, "--max-unavailable", strconv.Itoa(width)}
				if flag != "default" {
					args = append(args, flag)
				}
				m := measure(shell, "kubectl", append(args, "--", "true")...)
				b.ReportMetric(float64(m.time), "ns/op")
				load.lock.Lock()
				defer load.lock.Unlock()
				perNode := func(total int) float64 { return float64(total) / float64(count) }
				table.Rows = append(table.Rows, []string{
					flag, strconv.Itoa(count), fmt.Sprintf("%.1f", perNode(m.requests)), fmt.Sprintf("%.0f", perNode(load.bytes)/1024),
					strconv.Itoa(load.mostWatches), strconv.Itoa(load.podLists),
				})
			})
		}
	}
	fmt.Printf("\nLoad of a roll: a daemon and %d other pods on each node, %d nodes at a time\n", podsPerNode, width)
	if err := table.Print(os.Stdout, false); err != nil {
		b.Fatal(err)
	}
}

// loadMeter is what a proxy has seen. Bytes are those of response bodies.
type loadMeter struct {
	lock                                  sync.Mutex
	bytes, watches, mostWatches, podLists int
}

func withLoadMeter(e *harness.Env) (harness.Shell, *loadMeter) {
	meter := &loadMeter{}
	shell, proxy := e.WithInterceptor(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch query := r.URL.Query(); {
		case query.Has("watch"):
			meter.count(&meter.watches, 1)
			defer meter.count(&meter.watches, -1)
		case r.URL.Path == "/api/v1/pods" && !query.Has("fieldSelector") && !query.Has("continue"):
			meter.count(&meter.podLists, 1)
		}
		// Only large responses are compressed, which would favour the large cluster.
		r.Header.Set("Accept-Encoding", "identity")
		server.ServeHTTP(meteredWriter{w, meter}, r)
	})
	proxy.UseHTTP2()
	return shell, meter
}

func (m *loadMeter) count(figure *int, amount int) {
	m.lock.Lock()
	defer m.lock.Unlock()
	*figure += amount
	m.mostWatches = max(m.mostWatches, m.watches)
}

type meteredWriter struct {
	http.ResponseWriter
	meter *loadMeter
}

func (w meteredWriter) Write(data []byte) (int, error) {
	w.meter.count(&w.meter.bytes, len(data))
	return w.ResponseWriter.Write(data)
}

// Unwrap lets the proxy flush each event of a watch.
func (w meteredWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
