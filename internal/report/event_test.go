package report_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func TestListenersHearEachEventOnceAndInOrderOfTime(t *testing.T) {
	var heard []report.Event
	count := 0
	send := report.Broadcast(func(event report.Event) { heard = append(heard, event) }, func(report.Event) { count++ })
	var senders sync.WaitGroup
	for range 100 {
		senders.Go(func() {
			send(report.Event{Kind: report.Warned})
			send(report.Event{Kind: report.PlanWarned, Topic: "room"})
		})
	}
	senders.Wait()
	if len(heard) != 101 || count != 101 {
		t.Fatalf("the listeners heard %d and %d events, want 100 and one warning", len(heard), count)
	}
	if heard[0].Time.IsZero() || !slices.IsSortedFunc(heard, func(a, b report.Event) int { return a.Time.Compare(b.Time) }) {
		t.Error("the events are not in order of time")
	}
}
