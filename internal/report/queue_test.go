package report_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func TestSendersDoNotWaitForASlowListener(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []report.Event
		queue := report.NewQueue(func(event report.Event) {
			time.Sleep(time.Minute)
			heard = append(heard, event)
		})
		started := time.Now()
		for i := range 100 {
			queue.Send(report.Event{Done: i})
		}
		if waited := time.Since(started); waited != 0 {
			t.Errorf("the sender waited for %s", waited)
		}
		queue.Flush()
		queue.Send(report.Event{Done: 100})
		queue.Flush()
		if len(heard) != 101 {
			t.Fatalf("the listener heard %d of 101 events", len(heard))
		}
		for i, event := range heard[:100] {
			if event.Done != i || !event.Time.Equal(started) {
				t.Fatalf("event %d is number %d, sent at %s", i, event.Done, event.Time)
			}
		}
	})
}
