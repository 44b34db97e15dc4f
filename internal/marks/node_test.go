package marks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

const heldV1 = `{"version":1,"drain":{"ownCordon":true,"since":"2026-03-04T06:00:00Z","reason":"bad disk","by":"ops","holds":[` +
	`{"by":"ci","reason":"kernel","since":"2026-03-04T05:00:00Z","forRoll":true},{"by":"ops","reason":"bad disk","since":"2026-03-04T06:00:00Z"}]},` +
	`"roll":{"runID":"r","phase":"Command","bootID":"b","daemons":[{"namespace":"kube-system","name":"etcd","mirror":true,"readySince":"2026-03-04T01:00:00Z"}],"message":"exit status 7"},` +
	`"holder":{"lease":"kube-system/kubectl-ops-roll","acquireTime":"2026-03-04T04:00:00Z"},"added":["karpenter.sh/do-not-disrupt"]}`

func at(hour int) time.Time { return time.Date(2026, 3, 4, hour, 0, 0, 0, time.UTC) }

func TestHeldNodeVersion1(t *testing.T) {
	holds := []marks.Hold{{By: "ci", Reason: "kernel", Since: at(5), ForRoll: true}, {By: "ops", Reason: "bad disk", Since: at(6)}}
	mark := marks.Node{
		Drain: marks.Drain{OwnCordon: true}.WithHolds(holds).OrNil(),
		Roll: &marks.Roll{
			RunID: "r", Phase: marks.PhaseCommand, Message: "exit status 7",
			Baseline: marks.Baseline{
				NodeInfo: marks.NodeInfo{BootID: "b"},
				Daemons:  []marks.Daemon{{Namespace: "kube-system", Name: "etcd", Mirror: true, ReadySince: at(1)}},
			},
		},
		Holder: &marks.Holder{Lease: "kube-system/kubectl-ops-roll", AcquireTime: at(4)},
		Added:  []marks.AddedKey{marks.DoNotDisrupt},
	}
	withoutSummary := strings.Replace(heldV1, `"since":"2026-03-04T06:00:00Z","reason":"bad disk","by":"ops",`, "", 1)
	if written := *mark.Annotation(); written != withoutSummary {
		t.Errorf("wrote %s, want %s", written, withoutSummary)
	}
	for _, stored := range []string{heldV1, withoutSummary} {
		read, err := marks.ReadNode(map[string]string{nodeKey: stored})
		if err != nil || *read.Annotation() != stored || !slices.Equal(read.Drain.Holds(), holds) {
			t.Errorf("read %+v, %v", read, err)
		}
	}
}

func TestMarkHasABoundedSize(t *testing.T) {
	drain, holds := marks.Drain{OwnCordon: true, Ready: []marks.ReadyCount{{Kind: "StatefulSet", Namespace: "n", Name: "db", Pods: 1}}}, []marks.Hold{}
	for i := range 4000 {
		drain.Claims = append(drain.Claims, marks.Claim{Namespace: "n", Name: fmt.Sprintf("%0100d", i)})
		holds = append(holds, marks.Hold{By: fmt.Sprint(i), Reason: marks.Truncate(strings.Repeat("é", 5000)), Since: at(1)})
	}
	text := *marks.Node{Drain: drain.WithHolds(holds).OrNil()}.Annotation()
	read, err := marks.ReadNode(map[string]string{nodeKey: text})
	if err != nil || len(text) > 64<<10 || len(read.Drain.Ready) != 1 || len(read.Drain.Claims) == 0 {
		t.Fatalf("wrote %d bytes, and read %v", len(text), err)
	}
	if kept := read.Drain.Holds(); kept[0].By != "0" || kept[len(kept)-1].By != "3999" {
		t.Errorf("the oldest or the newest hold is lost: %+v", kept)
	}
}

func TestNodeMarksAreValidated(t *testing.T) {
	for _, damaged := range []string{
		strings.Replace(drainV1, `"pods":3`, `"pods":-1`, 1),
		strings.Replace(drainV1, `"web"`, `"../web"`, 1),
		strings.Replace(drainV1, `"data"`, `""`, 1),
		strings.Replace(heldV1, `"etcd"`, `""`, 1),
		strings.Replace(heldV1, `kube-system/kubectl-ops-roll`, `roll`, 1),
	} {
		mark, err := marks.ReadNode(map[string]string{nodeKey: damaged})
		wantRefusal(t, damaged, mark.Annotation() == nil && !marks.IsLaterVersion(err), err, nodeKey, "damaged")
	}
	if _, err := marks.ReadNode(map[string]string{nodeKey: `{"version":2}`}); !marks.IsLaterVersion(err) {
		t.Errorf("version 2 gave %v", err)
	}
}

func FuzzReadNode(f *testing.F) {
	for _, seed := range []string{drainV1, bareDrainV1, heldV1, `{"version":2}`, `{"version":1,"holder":{}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		mark, err := marks.ReadNode(map[string]string{nodeKey: text})
		if written := mark.Annotation(); written != nil {
			if again, againErr := marks.ReadNode(map[string]string{nodeKey: *written}); err != nil || againErr != nil || !again.Equal(mark) {
				t.Errorf("%s was read with %v, and written as %s, which was read with %v", text, err, *written, againErr)
			}
		}
	})
}

func FuzzReadRun(f *testing.F) {
	f.Add(`{"version":1,"runID":"r","acquireTime":"2026-03-04T04:00:00Z","newestNode":"2026-03-04T01:00:00Z","replacing":[{"name":"a","controlPlane":true}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if mark, _ := marks.ReadRun(map[string]string{marks.RunKey: text}); mark != nil {
			if again, err := marks.ReadRun(map[string]string{marks.RunKey: mark.Annotation()}); err != nil || again.Annotation() != mark.Annotation() {
				t.Errorf("%s was written as %s, which was read with %v", text, mark.Annotation(), err)
			}
		}
	})
}
