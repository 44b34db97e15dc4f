package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ScaleUpEvent is what an autoscaler has said of a Pending pod.
type ScaleUpEvent struct {
	Reason, Message string
	Time            time.Time
}

// NewScaleUpEvent reduces an Event on a Pending pod, and returns nil for a scheduler's own.
func NewScaleUpEvent(event *corev1.Event) *ScaleUpEvent {
	if strings.Contains(cmp.Or(event.ReportingController, event.Source.Component), "scheduler") {
		return nil
	}
	times := []time.Time{event.CreationTimestamp.Time, event.LastTimestamp.Time, event.EventTime.Time}
	if event.Series != nil {
		times = append(times, event.Series.LastObservedTime.Time)
	}
	return &ScaleUpEvent{Reason: event.Reason, Message: event.Message, Time: slices.MaxFunc(times, time.Time.Compare)}
}

// Declined reports whether the cluster autoscaler, or Karpenter, will add no node for the pod.
func (e *ScaleUpEvent) Declined() bool {
	return e.Reason == "NotTriggerScaleUp" || e.Reason == "FailedScheduling"
}
