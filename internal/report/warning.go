package report

import "sync"

// Warning is something that a plan says beside its findings. It changes no outcome.
type Warning struct {
	// Topic is the same for warnings that differ only in their objects and numbers.
	Topic, Text string
}

// WithoutRepeatedWarnings passes on only the first Warning on each topic, since a roll plans for each node.
func (l Listener) WithoutRepeatedWarnings() Listener {
	var given sync.Map
	return func(event Event) {
		if _, repeated := given.LoadOrStore(event.Warning.Topic, true); event.Kind != PlanWarned || !repeated {
			l(event)
		}
	}
}
