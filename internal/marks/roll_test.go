package marks

import (
	"reflect"
	"testing"
	"time"
)

// These texts are in clusters, so every later release must read them as this one does.
func TestRollMarkFormat(t *testing.T) {
	cordon := &Drain{
		OwnCordon: true, ForRoll: true, Since: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Ready: []ReadyCount{{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web", Pods: 3}},
	}
	for text, mark := range map[string]Node{
		`{"version":1,"drain":{"ownCordon":true,"forRoll":true,"since":"2026-01-02T03:04:05Z",` +
			`"ready":[{"group":"apps","kind":"Deployment","namespace":"shop","name":"web","pods":3}]},` +
			`"roll":{"phase":"Drain"}}`: {Drain: cordon, Roll: &Roll{Phase: PhaseDrain}},
		`{"version":1,"roll":{"runID":"r","phase":"Command","bootID":"b"}}`: {Roll: &Roll{RunID: "r", Phase: PhaseCommand, Baseline: Baseline{NodeInfo: NodeInfo{BootID: "b"}}}},
		`{"version":1,"roll":{"runID":"r","phase":"Ready","bootID":"b"}}`:   {Roll: &Roll{RunID: "r", Phase: PhaseReady, Baseline: Baseline{NodeInfo: NodeInfo{BootID: "b"}}}},
		`{"version":1,"roll":{"runID":"r","phase":"Verify"}}`:               {Roll: &Roll{RunID: "r", Phase: PhaseVerify}},
		`{"version":1,"roll":{"runID":"r","phase":"Done"}}`:                 {Roll: &Roll{RunID: "r", Phase: PhaseDone}},
	} {
		if written := *mark.Annotation(); written != text {
			t.Errorf("wrote %s, want %s", written, text)
		}
		read, err := ReadNode(map[string]string{"kubectl-ops/drain": text})
		if err != nil || !reflect.DeepEqual(read.Drain, mark.Drain) || !reflect.DeepEqual(read.Roll, mark.Roll) {
			t.Errorf("read %s as %+v and %+v, with error %v", text, read.Drain, read.Roll, err)
		}
	}
}
