package marks_test

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

const validSurge = `{"version":1,"templateHash":"5d9","replicaSet":"web-5d9","replicaSetUID":"u","ready":2,"since":"2030-01-01T09:00:00Z","podUID":"p"}`

func FuzzReadSurge(f *testing.F) {
	f.Add(validSurge)
	for _, edit := range [][2]string{{`:2,`, `:-1,`}, {`:2,`, `:1e99,`}, {`"web-5d9"`, `"../nodes"`}, {`"5d9"`, `"a b"`}, {`:1,`, `:2,`}, {validSurge, `null`}} {
		f.Add(strings.Replace(validSurge, edit[0], edit[1], 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		mark, err := marks.ReadSurge(map[string]string{marks.SurgeKey: text})
		if (mark == nil) == (err == nil) {
			t.Fatalf("got the mark %+v and the error %v", mark, err)
		}
		if mark == nil {
			return
		}
		if mark.Ready < 1 || mark.ReplicaSet == "" || strings.ContainsAny(mark.ReplicaSet+mark.TemplateHash, "/ \n") {
			t.Errorf("got the unsafe mark %+v", mark)
		}
		if again, err := marks.ReadSurge(map[string]string{marks.SurgeKey: *mark.Annotation()}); err != nil || *again.Annotation() != *mark.Annotation() {
			t.Errorf("%+v is read back as %+v (%v)", mark, again, err)
		}
	})
}

func TestAMarkCountsWithoutAnOwnerOnlyOnItsOwnPod(t *testing.T) {
	annotations := map[string]string{marks.SurgeKey: validSurge}
	if own, copied := marks.ReadOrphanedSurge(annotations, "p"), marks.ReadOrphanedSurge(annotations, "copy"); own == nil || copied != nil {
		t.Errorf("got %+v on the pod and %+v on its copy", own, copied)
	}
}
