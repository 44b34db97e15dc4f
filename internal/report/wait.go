package report

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Wait is what holds up a pod, a node or a roll.
type Wait struct {
	Reason  WaitReason
	Objects []cluster.Ref
	// Since is when the wait for this reason began.
	Since time.Time
	// Details is text that may be the cluster's, such as a condition's message.
	Details []string
	// Have and Want are counts, such as a budget's healthy and required pods.
	Have, Want int
	// Duration is a length of time that belongs to the reason, such as what is left of a Lease.
	Duration time.Duration
	// Obstacle is set for the reasons that name it.
	Obstacle cluster.SurgeObstacle
	// ScaleUp is what an autoscaler has said of the pod that would end the wait, if anything.
	ScaleUp ScaleUp
	// Routine waits are part of any drain, and are reported only if it ends during one.
	Routine bool
}

// ScaleUp is an autoscaler's Event on a Pending pod.
type ScaleUp struct {
	Pod             cluster.Ref
	Reason, Message string
}

// MarshalJSON gives the part of a wait that scripts may rely on. The rest is in its text.
func (w *Wait) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Reason  string        `json:"reason"`
		Objects []cluster.Ref `json:"objects"`
		Since   time.Time     `json:"since,omitzero"`
	}{w.Reason.String(), append([]cluster.Ref{}, w.Objects...), w.Since.UTC().Truncate(time.Millisecond)})
}

// For returns a wait for these objects.
func (r WaitReason) For(objects ...cluster.Ref) *Wait { return &Wait{Reason: r, Objects: objects} }

// Routine is For, for a wait that is Routine.
func (r WaitReason) Routine(objects ...cluster.Ref) *Wait { return r.For(objects...).RoutineIf(true) }

// WithDetails sets the Details. A single empty one counts as none.
func (w *Wait) WithDetails(details ...string) *Wait {
	if len(details) != 1 || details[0] != "" {
		w.Details = details
	}
	return w
}

// WithCounts sets Have and Want.
func (w *Wait) WithCounts(have, want int) *Wait {
	w.Have, w.Want = have, want
	return w
}

// WithObstacle sets the Obstacle.
func (w *Wait) WithObstacle(obstacle cluster.SurgeObstacle) *Wait {
	w.Obstacle = obstacle
	return w
}

// RoutineIf sets Routine.
func (w *Wait) RoutineIf(routine bool) *Wait {
	w.Routine = routine
	return w
}

// Object returns the first of the Objects, or the zero Ref.
func (w *Wait) Object() cluster.Ref { return refAt(w.Objects, 0) }

// Second returns the second of the Objects, or the zero Ref.
func (w *Wait) Second() cluster.Ref { return refAt(w.Objects, 1) }

func refAt(refs []cluster.Ref, i int) cluster.Ref {
	if i >= len(refs) {
		return cluster.Ref{}
	}
	return refs[i]
}

// Same reports whether two waits say the same thing, whenever they began. Either may be nil.
func (w *Wait) Same(other *Wait) bool {
	if w == nil || other == nil {
		return w == other
	}
	return w.Reason == other.Reason && w.Have == other.Have && w.Want == other.Want && w.Duration == other.Duration &&
		w.ScaleUp == other.ScaleUp && w.Obstacle == other.Obstacle &&
		slices.Equal(w.Objects, other.Objects) && slices.Equal(w.Details, other.Details)
}

// CannotEnd reports whether the wait fails its node. Its text is then a sentence, and cannot follow
// "waiting for". The wait may be nil.
func (w *Wait) CannotEnd() bool {
	return w.Is(WaitCannotRemove, WaitCannotRestore, WaitSurgeFailed, WaitReturnsToNode, WaitJobReturnsToNode)
}

// Is reports whether the wait has one of the reasons. It may be nil.
func (w *Wait) Is(reasons ...WaitReason) bool { return w != nil && slices.Contains(reasons, w.Reason) }

// wording is what the template of a WaitReason can refer to.
type wording struct {
	*Wait
	// Details are joined, Names are those of the first few Objects, and Accept is the fix that accepts downtime.
	Details, Names string
	Accept         Fix
}

// String words a wait so that it can follow "waiting for". It is empty for nil.
func (w *Wait) String() string {
	if w == nil {
		return ""
	}
	text, _ := w.word() // a test runs every template
	if event := w.ScaleUp; event.Reason != "" {
		return fmt.Sprintf("%s; the autoscaler on pod %s: %s: %s",
			strings.TrimSuffix(text, "."), event.Pod.Name, event.Reason, event.Message)
	}
	return text
}

func (w *Wait) word() (string, error) {
	names := FirstFew(lists.Map(w.Objects, func(object cluster.Ref) string { return object.Name }))
	_, source, _ := strings.Cut(string(w.Reason), ": ")
	var text strings.Builder
	err := template.Must(template.New("").Parse(source)).
		Execute(&text, wording{w, strings.Join(w.Details, ", "), names, Accept(Downtime, w.Object())})
	return text.String(), err
}
