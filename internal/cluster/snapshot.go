package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Reading is the outcome of reading one object: found, absent, or unreadable. The zero value
// is an object that nobody has tried to read.
type Reading[T any] struct {
	Object *T
	Absent bool
	Err    error
}

// Tried reports whether the read has been made, whatever came of it.
func (r Reading[T]) Tried() bool { return r.Object != nil || r.Absent || r.Err != nil }

// Gap is something that could not be read.
type Gap struct {
	// Resource is the plural that RBAC knows it by.
	Resource string
	// Check is what cannot be checked without it.
	Check Check
	Err   error
}

// Check is a part of a plan that depends on a read.
type Check string

// The checks that a Gap can leave out.
const (
	CheckRoom              Check = "room for the replacements"
	CheckBudgets           Check = "whether a budget will stall the drain"
	CheckOwners            Check = "whether the pods' owners exist, and how many pods they want"
	CheckHashSelectors     Check = "whether one selects on pod-template-hash, which a surge removes"
	CheckNamespaceAffinity Check = "pod affinity that selects namespaces by label"
)

// Snapshot is the part of a cluster that has been read.
type Snapshot struct {
	Taken time.Time
	// Whole is set if Nodes and Pods hold the whole cluster, as the room check needs.
	Whole bool
	// NodesUnknown is set if the Nodes are placeholders, on which room means nothing.
	NodesUnknown bool
	// FromFiles is set where no right and no other try would help a read, and FromManifests where
	// objects are changed in an editor, not with kubectl.
	FromFiles, FromManifests bool
	Nodes                    map[string]*Node
	Pods                     map[types.UID]*Pod
	// Listed holds the nodes, workloads, budgets and Services all of whose pods are in Pods.
	Listed      sets.Set[Ref]
	Controllers map[Ref]Reading[Controller]
	Budgets     map[Ref]*Budget
	Claims      map[Ref]Reading[Claim]
	Volumes     map[Ref]Reading[Volume]
	// Attachments is nil until they have been read, or if that failed with AttachmentsErr.
	Attachments    map[string]*Attachment
	AttachmentsErr error
	// AllNodes is nil unless they are being followed, and empty if they may not be.
	AllNodes map[string]*Node
	// ServicesIn holds the Services of the namespaces for which a drain has asked.
	ServicesIn map[string]Reading[[]*PodSelector]
	// Unpatchable holds the namespaces in which the user is known not to have the right to surge.
	Unpatchable sets.Set[string]
	// ScaleUps holds an autoscaler's latest Event on each Pending pod that is followed.
	ScaleUps map[types.UID]Reading[ScaleUpEvent]
	// Namespaces holds their labels. It is nil unless some pod's affinity, or a webhook, selects on them.
	Namespaces map[string]labels.Set
	// HashSelectors select on the TemplateHashLabel, and so would stop selecting a surged pod.
	HashSelectors []PodSelector
	// Webhooks is nil if they were not read. Services has those of theirs that were looked for,
	// and nil for one that was not found.
	Webhooks []*Webhook
	Services map[Ref]*PodSelector
	// RefusedTemplates holds the server's message for each controller whose next pod it would refuse.
	RefusedTemplates map[Ref]string
	Gaps             []Gap
	// Forbidden names the resources that may not be read, and that a plan can do without.
	Forbidden []string
}

// NewSnapshot returns a snapshot of nothing.
func NewSnapshot(taken time.Time) *Snapshot {
	return &Snapshot{
		Taken:       taken,
		Nodes:       map[string]*Node{},
		Pods:        map[types.UID]*Pod{},
		Listed:      sets.New[Ref](),
		Controllers: map[Ref]Reading[Controller]{},
		Budgets:     map[Ref]*Budget{},
		Claims:      map[Ref]Reading[Claim]{},
		Volumes:     map[Ref]Reading[Volume]{},
		Services:    map[Ref]*PodSelector{},
	}
}

// Clone returns a snapshot that can be added to without changing this one.
func (s *Snapshot) Clone() *Snapshot {
	clone := *s
	clone.Nodes, clone.Pods, clone.Listed = maps.Clone(s.Nodes), maps.Clone(s.Pods), s.Listed.Clone()
	clone.Controllers = maps.Clone(s.Controllers)
	clone.Claims, clone.Volumes = maps.Clone(s.Claims), maps.Clone(s.Volumes)
	clone.Services, clone.Namespaces = maps.Clone(s.Services), maps.Clone(s.Namespaces)
	clone.Gaps, clone.Forbidden = slices.Clone(s.Gaps), slices.Clone(s.Forbidden)
	return &clone
}

// HasPodsOf reports whether every pod of a node, workload or budget has been read.
func (s *Snapshot) HasPodsOf(ref Ref) bool { return s.Whole || s.Listed.Has(ref) }

// OwnerOf returns the pod's controller, or nil if it has none that could be read.
func (s *Snapshot) OwnerOf(pod *Pod) *Controller {
	if pod.Owner == nil {
		return nil
	}
	return s.Controllers[pod.Owner.Ref].Object
}

// TemplateNodeOf returns the node, if any, that the template of the pod's controller names.
func (s *Snapshot) TemplateNodeOf(pod *Pod) string {
	if owner := s.OwnerOf(pod); owner != nil {
		return owner.TemplateNode
	}
	return ""
}

// MayReturn reports whether the pod's replacement could land on its node despite the cordon.
func (s *Snapshot) MayReturn(pod *Pod) bool {
	return pod.Owner != nil && pod.Live() && (pod.ToleratesCordon() || s.TemplateNodeOf(pod) == pod.Node)
}

// WatchRequests is what the drains in progress need to see besides their nodes and those nodes' pods.
// A watch that is no longer requested ends.
type WatchRequests struct {
	// Workloads are watched with all their pods.
	Workloads []Ref
	// Owners are read again now and then, where no watch shows them.
	Owners []Ref
	// OwnersOf lists new pods whose owners have not been read.
	OwnersOf []*Pod
	// EventsOf lists the Pending pods for which an autoscaler may add a node.
	EventsOf []*Pod
	// ServicesIn lists the namespaces whose Services are needed.
	ServicesIn                  []string
	Budgets, Attachments, Nodes bool
}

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
