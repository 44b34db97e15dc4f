package drain_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const nodePolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}]
  matchConditions:
  - {name: ours, expression: "object.metadata.name.startsWith('%[1]s') && !request.userInfo.username.startsWith('system:')"}
  validations: [{expression: %[2]q, reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`

// allowOnNodes admits only those changes to the test's nodes that pass a CEL expression. It returns
// once a trial of the kubectl command is refused.
func allowOnNodes(e *harness.Env, expression string, refused ...string) {
	e.T.Helper()
	e.Apply(fmt.Sprintf(nodePolicy, e.Namespace, expression))
	e.Eventually("the policy to apply", func() bool {
		return strings.Contains(e.Kubectl(append(refused, "--dry-run=server")...).Stderr, "ValidatingAdmissionPolicy")
	})
}

type cordons struct {
	Nodes []struct {
		Outcome  string
		Cordoned bool
	}
}

func TestAPolicyThatAllowsOnlyTheCordon(t *testing.T) {
	e, a, _ := twoNodes(t)
	if !e.AtLeast(30) {
		return // older servers have no such policies
	}
	stuck(e, "solo", a)
	allowOnNodes(e, "object.metadata.?annotations == oldObject.metadata.?annotations", "annotate", "node", a, "x=y")

	e.Start("drain", a, "--uncordon-on-failure").WaitFor("waiting for budget").Interrupt().WantExit(130)
	harness.Equal(t, "cordoned after a failure", e.Cordoned(a), false)

	e.DeleteBudget("solo")
	e.Ops("drain", a).WantExit(0).WantStderr("going on without", "kubectl-ops/drain")
	wantDrained(e, a)
	e.Ops("drain", a).WantExit(0)
	e.Ops("uncordon", a).WantExit(0)
	harness.Equal(t, "cordoned", e.Cordoned(a), false)
}

func TestACordonThatCannotBeUndoneIsNoRefusal(t *testing.T) {
	e, a, b := twoNodes(t)
	if !e.AtLeast(30) {
		return // older servers have no such policies
	}
	expression := fmt.Sprintf("object.metadata.name == '%s' && has(object.spec.unschedulable)", a)
	allowOnNodes(e, expression, "annotate", "node", b, "x=y")

	result := e.Ops("drain", a, b, "-o", "json").WantExit(1).WantStderr("may still be cordoned").WantNo("nothing was changed")
	harness.Equal(t, "nodes", fmt.Sprint(harness.Decode[cordons](result).Nodes), "[{Failed true} {Failed false}]")
}

func TestADrainedNodeThatRegistersAgainIsGone(t *testing.T) {
	e, a, b := twoNodes(t)
	slow := e.Pod("slow").On(b).StopsIn(never).Create()

	drain := e.Start("drain", a, b, "--force", "-o", "json").WaitFor("node/" + a + " drained")
	e.DeleteNode(a)
	e.Node("a")
	drain.WaitFor("evicting pod")
	e.Hurry(slow.PodName())
	result := drain.Wait().WantExit(0)
	harness.Equal(t, "nodes", fmt.Sprint(harness.Decode[cordons](result).Nodes), "[{Gone false} {Drained true}]")
}
