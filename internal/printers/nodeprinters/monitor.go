package nodeprinters

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	redrawInterval = 250 * time.Millisecond
	// maxSilence is how long a log goes without a line, so that nobody takes a wait for a hang.
	maxSilence = 30 * time.Second
)

// Monitor shows how a drain or a roll is going. A terminal gets a live footer; a log gets the
// time on each line, and a reminder of what is awaited. Both end with a summary.
type Monitor struct {
	console *printers.Console
	started time.Time
	done    chan struct{}
	ticking sync.WaitGroup

	lock     sync.Mutex
	activity activity
}

// StartMonitor returns a Monitor that runs until Finish.
func StartMonitor(console *printers.Console) *Monitor {
	m := &Monitor{console: console, started: time.Now(), done: make(chan struct{})}
	console.SetTimestamps(console.Terminal == nil)
	console.OnAbort(m.abort)
	m.ticking.Go(func() {
		for ticks := time.Tick(redrawInterval); ; {
			select {
			case now := <-ticks:
				m.show(now)
			case <-m.done:
				return
			}
		}
	})
	return m
}

// Listen is a report.Listener.
func (m *Monitor) Listen(event report.Event) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.activity.apply(event)
}

func (m *Monitor) show(now time.Time) {
	var lines []string
	m.lock.Lock()
	if m.console.Terminal != nil {
		columns, _ := m.console.Terminal.Size()
		m.console.SetFooter(m.activity.footer(now, columns))
	} else if m.console.SilentFor() >= maxSilence {
		lines = m.activity.reminders(now)
	}
	m.lock.Unlock()
	for _, line := range lines {
		printers.Line(m.console.Stderr(), "%s", line)
	}
}

// abort goes by the events, since there will be no report.
func (m *Monitor) abort() {
	m.lock.Lock()
	defer m.lock.Unlock()
	select {
	case <-m.done:
	default:
		printLeftCordoned(m.console.Stderr(), sets.List(m.activity.cordoned))
	}
}

// Finish removes the footer and prints the summary.
func (m *Monitor) Finish(result report.Report) {
	close(m.done)
	m.ticking.Wait()
	m.console.SetFooter(nil)
	if !m.activity.started.IsZero() && result.Outcome != report.Refused &&
		(m.activity.roll || result.Workloads != nil) {
		printCost(m.console.Stderr(), result, &m.activity, time.Since(m.started))
	}
	if result.Outcome.Unsuccessful() {
		printLeftCordoned(m.console.Stderr(), cordonedNodes(result))
	}
	m.console.SetTimestamps(false)
}
