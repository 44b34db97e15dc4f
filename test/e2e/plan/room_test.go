package plan

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const host = corev1.LabelHostname

// The plan foresees each stranded pod and its cause, and the real scheduler then agrees.
func TestRoomAgreesWithTheScheduler(t *testing.T) {
	e := harness.New(t)
	a := e.OldNode("a", harness.Capacity("example.com/gpu", "1"), harness.Label("disk", "ssd"))
	b := e.Node("b")
	e.Node("c", harness.Taint("dedicated"))
	e.ClaimTiedTo("data", host, a)
	one := func(name string) *harness.Workload { return e.ReplicaSet(name, 1).On(a) }
	two := func(name string) *harness.Workload { return e.ReplicaSet(name, 2).On(a, b) }
	abroad := e.Beside()
	shy := one("shy").AwayFrom("stranger", host).Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].NamespaceSelector =
			&metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: abroad.Namespace}}
	})
	abroad.Pod("stranger").On(b).Create()
	stranded := map[*harness.Workload]string{
		two("large").Requests("cpu", "20"):          "1 lacks cpu (needs 20, at most 12 free)",
		one("gpu").Requests("example.com/gpu", "1"): "1 lacks example.com/gpu",
		one("ssd").OnlyOn("disk", "ssd"):            "no node that stays matches its node selector and its node affinity",
		one("local").Claim("data"):                  "its volume's node affinity",
		two("port").HostPort(8080):                  "1 has its host port in use",
		two("apart").AwayFrom("apart", host):        "1 conflicts with its pod anti-affinity",
		shy:                                         "1 conflicts with its pod anti-affinity",
		one("unwelcome"):                            "1 conflicts with another pod's anti-affinity",
		one("follower").Near("nobody", host):        "1 does not satisfy its pod affinity",
		two("spread").SpreadOver(host):              "1 would break its topology spread",
	}
	fitting := []*harness.Workload{one("plain"), one("tolerant").Requests("cpu", "20").Tolerate("dedicated"), one("friend").Near("apart", host)}
	all := append(slices.Clone(fitting), e.ReplicaSet("hostile", 1).On(b).AwayFrom("unwelcome", host))
	for w := range stranded {
		all = append(all, w)
	}
	e.Create(all...)

	report := planned(e.Shell, 0, a)
	foreseen := map[string]string{}
	for _, finding := range report.Findings {
		if finding.Reason == "NoRoom" || finding.Reason == "PinnedToNode" {
			foreseen[strings.TrimPrefix(finding.Objects[0], "ReplicaSet/"+e.Namespace+"/")] = finding.Message
		}
	}
	harness.Equal(t, "stranded workloads", len(foreseen), len(stranded))
	wantFinding(t, report, "Risk", "NoRoom", "estimate", "1 has an untolerated taint")
	wantFinding(t, report, "Risk", "PinnedToNode", "until the uncordon")

	e.Ops("drain", a).WantExit(0)
	for w, cause := range stranded {
		if !strings.Contains(foreseen[w.Name], cause) {
			t.Errorf("%s: %q lacks %q", w.Name, foreseen[w.Name], cause)
		}
		e.Eventually("the scheduler to turn down "+w.Name, func() bool { return len(w.Pods().Where(harness.IsUnschedulable)) == 1 })
	}
	for _, w := range fitting {
		w.WaitReady(1)
	}
}

func TestRoomByPreemption(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	dns := e.Deployment("dns", 2).On(a).Critical().Requests("cpu", "10").MaxUnavailable("1")
	e.Create(dns, e.Deployment("batch", 1).On(b).Requests("cpu", "30"))

	wantFinding(t, planned(e.Shell, 0, a), "Risk", "NoRoom", "only by preempting", e.Namespace+"/batch")
	e.Ops("drain", a).WantExit(0)
	dns.WaitReadyOn(b, 2)
}

func TestWhatIsNotModelledIsNotChecked(t *testing.T) {
	e := harness.New(t)
	a, b, c := e.Node("a"), e.Node("b"), e.Node("c")
	e.Create(
		e.ReplicaSet("gang", 1).On(a).Template(func(template *corev1.PodTemplateSpec) { template.Spec.SchedulerName = "volcano" }),
		e.ReplicaSet("no-claim", 1).On(b).Claim("lost"),
		e.ReplicaSet("no-volume", 1).On(c).Claim("dangling"),
	)
	e.Apply(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "dangling"},
		"spec": {"volumeName": "vanished", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`)

	for node, cause := range map[string]string{a: "the scheduler volcano", b: "claim " + e.Namespace + "/lost is missing", c: "the volume vanished"} {
		finding := wantFinding(t, planned(e.Shell, 1, node), "Risk", "NotChecked", cause)
		planned(e.Shell, 0, append(flagsOf(finding), node)...)
	}
}
