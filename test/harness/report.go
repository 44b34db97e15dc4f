package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// Report is a DrainReport as a script sees it. It shares no type with the
// plugin, so renaming a field there fails the tests.
type Report struct {
	APIVersion, Kind, Outcome, Message string
	Nodes                              []NodeReport
	Findings                           []Finding
	Workloads                          []Cost

	t testing.TB
}

// NodeReport is one node of a Report.
type NodeReport struct {
	Name, Outcome, Message string
	Cordoned               bool
	Seconds                float64
	Pods                   []PodReport
	Wait                   Wait
	Waits                  []Wait
	WaitingFor             []string

	// Only a roll has these.
	Zone, ReplacedBy string
	Order, Group     int
	Phases           []Phase
}

// Phase is one part of a node's turn in a roll.
type Phase struct {
	Name    string
	Started time.Time
	Seconds float64
}

// PhaseNames returns the names of the node's phases, with spaces between them.
func (n NodeReport) PhaseNames() string {
	var names []string
	for _, phase := range n.Phases {
		names = append(names, phase.Name)
	}
	return strings.Join(names, " ")
}

// Wait is what a node or a pod is waiting for.
type Wait struct {
	Reason  string
	Objects []string
	Since   time.Time
}

// Cost is one workload of a Report.
type Cost struct {
	Name                                string
	Evictions, ReadyBefore, LowestReady int
	SecondsDown                         float64
	StillDown, Incomplete               bool
}

// PodReport is one pod of a Report.
type PodReport struct {
	Namespace, Name, UID   string
	Class, Action, Outcome string
	Owner                  struct{ Kind, Name string }
	LocalStorage, Critical bool
	Seconds                float64
	Wait                   Wait
	WaitingFor, MovedTo    string
}

// Finding is one finding of a Report.
type Finding struct {
	Severity, Reason, Message, Fix string
	Nodes, Pods, Objects           []string
	Fixes                          []Fix
	Accepted                       bool
}

// Fix is one of a Finding's alternatives.
type Fix struct {
	Description    string
	Flags, Command []string
}

// Report parses the output of -o json.
func (r *Result) Report() Report {
	r.t.Helper()
	report := Decode[Report](r)
	report.t = r.t
	return report
}

// Node returns the named node, which must be in the report.
func (r Report) Node(name string) NodeReport {
	r.t.Helper()
	return find(r.t, "node "+name, r.Nodes, func(node NodeReport) bool { return node.Name == name })
}

// Pod returns the named pod, which must be in the report.
func (r Report) Pod(name string) PodReport {
	r.t.Helper()
	var pods []PodReport
	for _, node := range r.Nodes {
		pods = append(pods, node.Pods...)
	}
	return find(r.t, "pod "+name, pods, func(pod PodReport) bool { return pod.Name == name })
}

// Finding returns the first finding with this reason, which must be in the report.
func (r Report) Finding(reason string) Finding {
	r.t.Helper()
	return find(r.t, "finding "+reason, r.Findings, func(finding Finding) bool { return finding.Reason == reason })
}

// Cost returns that of the named workload, which must be in the report.
func (r Report) Cost(name string) Cost {
	r.t.Helper()
	return find(r.t, "workload "+name, r.Workloads, func(cost Cost) bool { return cost.Name == name })
}

// Has reports whether there is a finding with this reason.
func (r Report) Has(reason string) bool {
	return slices.ContainsFunc(r.Findings, func(finding Finding) bool { return finding.Reason == reason })
}

func find[Item any](t testing.TB, what string, items []Item, matches func(Item) bool) Item {
	t.Helper()
	i := slices.IndexFunc(items, matches)
	if i < 0 {
		t.Fatalf("the report has no %s", what)
	}
	return items[i]
}

// Event is a line of the file of --events.
type Event struct {
	Time                            time.Time
	Type, Node, Pod, Phase, Outcome string
	Wait                            struct{ Reason string }
	Finding                         *Finding
}

// ReadEvents returns the lines that have been written whole so far.
func ReadEvents(t testing.TB, path string) []Event {
	t.Helper()
	text, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		check(t, err)
	}
	var events []Event
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var event Event
		check(t, json.Unmarshal(line, &event))
		events = append(events, event)
	}
	return events
}
