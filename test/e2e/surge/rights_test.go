package surge

import (
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// userWho can drain, read what a surge depends on, and do this to pods. It can watch nothing.
func (s *scene) userWho(verbs string) harness.Shell {
	s.T.Helper()
	return s.WithRights(append(harness.KubectlDrainRights(),
		harness.Rule(verbs, "pods"), harness.Rule("get,list", "deployments.apps"), harness.Rule("get,list", "replicasets.apps"),
		harness.Rule("list", "poddisruptionbudgets.policy"), harness.Rule("list", "services"), harness.Rule("list", "networkpolicies.networking.k8s.io"),
	)...)
}

func TestFewRightsSufficeToSurgeAndToUndo(t *testing.T) {
	s := newScene(t, 1, held, minAvailable("1"))
	s.Shell = s.userWho("patch,delete")
	drain, _ := s.midMove()
	drain.Interrupt().WantExit(130)
	s.wantUndone()

	drain, replacement := s.midMove()
	s.release(replacement)
	drain.Wait().WantExit(0)
	s.wantMoved()
}

func TestTheRightToPatchPodsIsCheckedFirst(t *testing.T) {
	s := newScene(t, 1)
	finding := s.userWho("delete").Ops("drain", s.old, "--zero-downtime", "-o", "json").WantExit(3).Report().Finding("Forbidden")
	harness.Contains(t, "message", finding.Message, "patch on pods")
	harness.Equal(t, "cordoned", s.Cordoned(s.old), false)
}

func TestARefusedPatchLeavesThePodAsItWas(t *testing.T) {
	s := newScene(t, 1)
	s.userWho("patch").Ops("drain", s.old, "--zero-downtime").WantExit(1).
		WantStderr("a resource you can't delete", "--accept Downtime="+s.Namespace+"/web")
	s.wantUndone()
}
