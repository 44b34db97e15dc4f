package report

import (
	"reflect"
	"sync"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Warning is something that a plan says beside its findings. It changes no outcome.
type Warning interface{ warning() }

// ReadsForbidden names the resources that would have refined the plan.
type ReadsForbidden struct{ Resources []string }

// GracePeriodTooLong is for pods that may still be stopping at the deadline. Pod has the longest.
type GracePeriodTooLong struct {
	Pod                  cluster.Ref
	Pods                 int
	GracePeriod, Timeout time.Duration
}

func (ReadsForbidden) warning()     {}
func (GracePeriodTooLong) warning() {}

// WithoutRepeatedWarnings passes on only the first Warning of each type, since a roll plans for each node.
func (l Listener) WithoutRepeatedWarnings() Listener {
	var given sync.Map
	return func(event Event) {
		if _, repeated := given.LoadOrStore(reflect.TypeOf(event.Warning), true); event.Warning == nil || !repeated {
			l(event)
		}
	}
}
