package model

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Outcome is how a command, or its work on one node, ended.
type Outcome string

// The outcomes of commands and nodes.
const (
	Planned     Outcome = "Planned"
	Drained     Outcome = "Drained"
	Rolled      Outcome = "Rolled"
	Skipped     Outcome = "Skipped"
	Gone        Outcome = "Gone"
	Refused     Outcome = "Refused"
	TimedOut    Outcome = "TimedOut"
	Failed      Outcome = "Failed"
	Interrupted Outcome = "Interrupted"
)

// Unsuccessful reports whether the work was tried or judged, and came to nothing.
func (o Outcome) Unsuccessful() bool {
	return slices.Contains([]Outcome{Refused, TimedOut, Failed, Interrupted}, o)
}

// PodOutcome is what became of a pod.
type PodOutcome string

// The outcomes of pods.
const (
	// PodUntouched is a pod that was to stay, or whose turn never came.
	PodUntouched PodOutcome = "Untouched"
	PodGone      PodOutcome = "Gone"
	// PodFinished is a pod that was waited for, and ended by itself.
	PodFinished  PodOutcome = "Finished"
	PodRemaining PodOutcome = "Remaining"
	// PodUnconfirmed is a pod that may be going, or gone, but was not seen to.
	PodUnconfirmed PodOutcome = "Unconfirmed"
)

// Report is the result of plan, drain and roll.
type Report struct {
	Outcome Outcome `json:"outcome"`
	// Message says why the outcome is unsuccessful.
	Message  string       `json:"message,omitempty"`
	Nodes    []NodeReport `json:"nodes"`
	Findings Findings     `json:"findings"`
}

// NodeReport is one node's part of a Report.
type NodeReport struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	Message string  `json:"message,omitempty"`
	Seconds Seconds `json:"seconds,omitempty"`
	// WaitingFor lists what held the node up apart from its pods: workloads and volumes.
	WaitingFor []string `json:"waitingFor,omitempty"`
	// Requests is the sum over the listed pods, under --required.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Pods     []PodReport         `json:"pods"`
}

// PodReport is one pod's part of a Report.
type PodReport struct {
	Namespace    string     `json:"namespace"`
	Name         string     `json:"name"`
	UID          types.UID  `json:"uid"`
	Class        Class      `json:"class"`
	Owner        *OwnerName `json:"owner,omitempty"`
	LocalStorage bool       `json:"localStorage"`
	Critical     bool       `json:"critical"`
	Action       Action     `json:"action"`
	Reason       string     `json:"reason,omitempty"`
	Outcome      PodOutcome `json:"outcome"`
	Seconds      Seconds    `json:"seconds,omitempty"`
	WaitingFor   string     `json:"waitingFor,omitempty"`
	// Requests is set under --required.
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// OwnerName names a pod's controller.
type OwnerName struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
}

// Report describes a pod that has been judged and no more.
func (v Verdict) Report() PodReport {
	report := PodReport{
		Namespace:    v.Pod.Namespace,
		Name:         v.Pod.Name,
		UID:          v.Pod.UID,
		Class:        v.Class,
		LocalStorage: v.Pod.LocalStorage,
		Critical:     v.Pod.Critical(),
		Action:       v.Action,
		Reason:       v.Why,
		Outcome:      PodUntouched,
	}
	if owner := v.Pod.Owner; owner != nil {
		report.Owner = &OwnerName{owner.Kind, owner.Name}
	}
	return report
}

// Seconds is a duration in a report.
type Seconds float64

// SecondsOf rounds up to milliseconds, so that nothing which happened took no time.
func SecondsOf(duration time.Duration) Seconds {
	return Seconds(math.Max(1, math.Ceil(duration.Seconds()*1000)) / 1000)
}
