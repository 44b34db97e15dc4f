package report

import (
	"sync"
	"time"
)

// Queue passes events to a listener in order, from a goroutine of its own, so that no sender
// waits for a printer.
type Queue struct {
	listener Listener

	lock    sync.Mutex
	pending []Event
	// delivering is closed once pending is empty, and is nil while no goroutine works on it.
	delivering chan struct{}
}

// NewQueue returns a queue in front of the listener.
func NewQueue(listener Listener) *Queue { return &Queue{listener: listener} }

// Send is a Listener that sets the event's Time, and never blocks.
func (q *Queue) Send(event Event) {
	q.lock.Lock()
	defer q.lock.Unlock()
	event.Time = time.Now()
	q.pending = append(q.pending, event)
	if q.delivering == nil {
		q.delivering = make(chan struct{})
		go q.deliver()
	}
}

func (q *Queue) deliver() {
	for events := q.take(); len(events) > 0; events = q.take() {
		for _, event := range events {
			q.listener(event)
		}
	}
}

func (q *Queue) take() (events []Event) {
	q.lock.Lock()
	defer q.lock.Unlock()
	if events, q.pending = q.pending, nil; len(events) == 0 {
		close(q.delivering)
		q.delivering = nil
	}
	return events
}

// Flush waits until the listener has had every event that was sent.
func (q *Queue) Flush() {
	q.lock.Lock()
	delivering := q.delivering
	q.lock.Unlock()
	if delivering != nil {
		<-delivering
	}
}
