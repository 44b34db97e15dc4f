package marks_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// Clusters hold marks like these. Every later release must read them, so never edit them.
const (
	surgeKey = "kubectl-ops/surge"
	surgeV1  = `{"version":1,"templateHash":"5d9c7","replicaSet":"web-5d9c7","replicaSetUID":"0b5e-11","ready":2,"since":"2026-03-04T05:06:07Z"}`

	nodeKey = "kubectl-ops/drain"
	drainV1 = `{"version":1,"drain":{"ownCordon":true,"since":"2026-03-04T05:06:07.25Z","reason":"kernel upgrade","by":"ci",` +
		`"ready":[{"group":"apps","kind":"Deployment","namespace":"shop","name":"web","pods":3},` +
		`{"kind":"ReplicationController","namespace":"shop","name":"old","pods":1}],"claims":[{"namespace":"shop","name":"data"}]}}`
	bareDrainV1 = `{"version":1,"drain":{"ownCordon":false,"since":"2026-03-04T05:06:07.25Z"}}`
)

func TestSurgeVersion1(t *testing.T) {
	want := marks.Surge{
		TemplateHash: "5d9c7", ReplicaSet: "web-5d9c7", ReplicaSetUID: "0b5e-11", Ready: 2,
		Since: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
	}
	if written := *want.Annotation(); written != surgeV1 {
		t.Errorf("wrote %s, want %s", written, surgeV1)
	}
	want.Version = 1
	for _, stored := range []string{surgeV1, withUnknownField(surgeV1)} {
		if got, err := marks.ReadSurge(map[string]string{surgeKey: stored}); err != nil || !reflect.DeepEqual(got, &want) {
			t.Errorf("read %s as %+v, %v", stored, got, err)
		}
	}
}

func TestDrainVersion1(t *testing.T) {
	since := time.Date(2026, 3, 4, 5, 6, 7, int(250*time.Millisecond), time.UTC)
	for text, want := range map[string]*marks.Drain{
		bareDrainV1: {Since: since},
		drainV1: {
			OwnCordon: true, Since: since, Reason: "kernel upgrade", By: "ci",
			Ready: []marks.ReadyCount{
				{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web", Pods: 3},
				{Kind: "ReplicationController", Namespace: "shop", Name: "old", Pods: 1},
			},
			Claims: []marks.Claim{{Namespace: "shop", Name: "data"}},
		},
	} {
		if written := *(marks.Node{Drain: want}).Annotation(); written != text {
			t.Errorf("wrote %s, want %s", written, text)
		}
		for _, stored := range []string{text, withUnknownField(text)} {
			if got, err := marks.ReadNode(map[string]string{nodeKey: stored}); err != nil || !reflect.DeepEqual(got.Drain, want) {
				t.Errorf("read %s as %+v, %v", stored, got.Drain, err)
			}
		}
	}
}

func withUnknownField(mark string) string {
	return strings.Replace(mark, `"since"`, `"later":[1],"since"`, 1)
}

func TestAnAbsentMarkIsNoError(t *testing.T) {
	if surge, err := marks.ReadSurge(nil); surge != nil || err != nil {
		t.Errorf("read the surge mark %+v, %v", surge, err)
	}
	if node, err := marks.ReadNode(nil); node.Annotation() != nil || err != nil {
		t.Errorf("read the node mark %+v, %v", node, err)
	}
}

func TestUnreadableMarksAreRefused(t *testing.T) {
	for stored, cause := range map[string]string{
		`{"version":2,"drain":"reshaped","ready":"reshaped"}`: "format version 2",
		`{"version":1,"drain":"reshaped","ready":"reshaped"}`: "damaged",
		`{"version":"1"}`:   "damaged",
		`{"version":1,"dra`: "damaged",
		``:                  "damaged",
		`{}`:                "format version 0",
		`null`:              "format version 0",
	} {
		surge, err := marks.ReadSurge(map[string]string{surgeKey: stored})
		wantRefusal(t, stored, surge == nil, err, surgeKey, cause)
		node, err := marks.ReadNode(map[string]string{nodeKey: stored})
		wantRefusal(t, stored, node.Annotation() == nil, err, nodeKey, cause)
	}
	for _, field := range []string{"templateHash", "replicaSet", "replicaSetUID"} {
		stored := strings.Replace(surgeV1, `"`+field+`"`, `"lost"`, 1)
		surge, err := marks.ReadSurge(map[string]string{surgeKey: stored})
		wantRefusal(t, stored, surge == nil, err, surgeKey, "damaged")
	}
}

func wantRefusal(t *testing.T, stored string, empty bool, err error, key, cause string) {
	t.Helper()
	if !empty || err == nil || !strings.Contains(err.Error(), key) || !strings.Contains(err.Error(), cause) {
		t.Errorf("reading %s gave %v, want no mark and an error with %q and %q", stored, err, key, cause)
	}
}
