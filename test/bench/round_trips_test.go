package bench

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// distantServer adds latency to each round trip, and counts the round trips that were made one after
// the other. Unlike a time, that count hardly depends on the machine.
type distantServer struct {
	latency time.Duration

	lock     sync.Mutex
	requests []*roundTrip
}

type roundTrip struct {
	what              string
	arrived, answered time.Time
	// place is one more than that of any request whose answer the client had when it sent this one.
	place int
}

// farFrom returns a shell whose server is 100 ms away, or BENCH_LATENCY.
func farFrom(e *harness.Env) (harness.Shell, *distantServer) {
	latency, err := time.ParseDuration(cmp.Or(os.Getenv("BENCH_LATENCY"), "100ms"))
	e.Check(err)
	server := &distantServer{latency: latency}
	shell, proxy := e.WithInterceptor(server.serve)
	proxy.UseHTTP2()
	proxy.SetLatency(latency)
	return shell, server
}

func (s *distantServer) serve(w http.ResponseWriter, r *http.Request, server http.Handler) {
	// Nothing waits for a watch to end, or for the renewal of a Lease.
	if faultproxy.IsWatch(r) || r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/leases/") {
		server.ServeHTTP(w, r)
		return
	}
	trip := &roundTrip{what: r.Method + " " + r.URL.Path, arrived: time.Now(), place: 1}
	s.lock.Lock()
	for _, earlier := range s.requests {
		if !earlier.answered.IsZero() && trip.arrived.Sub(earlier.answered) > s.latency*9/10 {
			trip.place = max(trip.place, earlier.place+1)
		}
	}
	s.requests = append(s.requests, trip)
	s.lock.Unlock()

	server.ServeHTTP(w, r)
	s.lock.Lock()
	defer s.lock.Unlock()
	trip.answered = time.Now()
}

// take returns the requests so far, and forgets them. With -v it logs them.
func (s *distantServer) take(t testing.TB) []*roundTrip {
	s.lock.Lock()
	defer s.lock.Unlock()
	requests := s.requests
	s.requests = nil
	for _, trip := range requests {
		if testing.Verbose() {
			t.Log(trip.place, trip.what)
		}
	}
	return requests
}

// BenchmarkRoundTrips measures what distance costs, which loopback hides.
func BenchmarkRoundTrips(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	reload(e, e.Plugin, e.Cluster.Program("kubectl"))
	shell, server := farFrom(e)
	e.Nodes("spare", 2)
	agent := e.DaemonSet("agent").Create()
	// As on any machine that has seen the cluster before, kubectl has its discovery cached.
	shell.Kubectl("get", "nodes").WantExit(0)

	drained := 0
	firstEviction := func(command ...string) func() measurement {
		return func() measurement {
			drained++
			node := e.Node(fmt.Sprint("old-", drained))
			e.Deployment(fmt.Sprint("web-", drained), 3).On(node).Create()
			agent.WaitReadyOn(node, 1)
			server.take(b)
			m := measure(shell, "kubectl", append(command, node, "--ignore-daemonsets")...)
			requests := server.take(b)
			first := requests[slices.IndexFunc(requests, func(trip *roundTrip) bool { return strings.HasSuffix(trip.what, "/eviction") })]
			m.time = first.arrived.Sub(m.started)
			return m.with("ROUND TRIPS", strconv.Itoa(first.place))
		}
	}
	printTable(b, fmt.Sprintf("Drain: time to the first eviction, %s from the server", server.latency),
		median(b, "kubectl ops drain", firstEviction("ops", "drain")),
		median(b, "kubectl drain", firstEviction("drain")))

	// The difference between two rolls leaves out what a roll does once.
	roll := func(nodes []string) (measurement, int) {
		for _, node := range nodes {
			agent.WaitReadyOn(node, 1)
		}
		m := measure(shell, "kubectl", slices.Concat([]string{"ops", "roll", "--expect-reboot=false"}, nodes, []string{"--", "true"})...)
		m.name = fmt.Sprint(len(nodes), " nodes")
		return m, slices.MaxFunc(server.take(b), func(x, y *roundTrip) int { return x.place - y.place }).place
	}
	more := size(8, 2)
	few, fewTrips := roll(e.Nodes("few", 2))
	many, manyTrips := roll(e.Nodes("many", 2+more))
	printTable(b, fmt.Sprintf("Roll: nodes with only a daemon, %s from the server; each takes %.1f round trips",
		server.latency, float64(manyTrips-fewTrips)/float64(more)),
		few.with("ROUND TRIPS", strconv.Itoa(fewTrips)), many.with("ROUND TRIPS", strconv.Itoa(manyTrips)))
}
