package plan

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func finish(s *scene) { s.Finish(s.app.PodName()) }

func jobEnds(as batchv1.JobConditionType) func(*scene) {
	return func(s *scene) {
		s.Eventually("the Job to be "+string(as), func() bool {
			job, err := s.Client.BatchV1().Jobs(s.Namespace).Get(s.T.Context(), s.app.Name, metav1.GetOptions{})
			s.Check(err)
			return slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool { return condition.Type == as })
		})
	}
}

func TestFixesForWork(t *testing.T) {
	protected := func(value string) func(*scene) {
		return func(s *scene) {
			s.app = s.Deployment("web", 2).On(s.a, s.b).Annotate("karpenter.sh/do-not-disrupt", value).Create()
		}
	}
	deleteFirst := func(s *scene) { s.DeletePod(s.app.Pods().On(s.a)[0].Name) }
	followFixes(t, []situation{
		{"a Job with no retries", "Risk", "WorkLost", "backoffLimit", func(s *scene) {
			s.app = s.Job("job", 1).On(s.a).Retries(0).Create()
		}, []fixTest{{says: "let it finish", during: finish, after: jobEnds(batchv1.JobComplete)}, {says: "--accept", after: jobEnds(batchv1.JobFailed)}}},

		{"a task", "Blocker", "WorkLost", "runs its pod once", func(s *scene) { s.app = standin.Task{Name: "build", Node: s.a}.Start(s.Env) }, []fixTest{
			{says: "--wait-for-pods", during: finish, after: func(s *scene) { harness.Equal(s.T, "phase", s.app.Pods()[0].Status.Phase, corev1.PodSucceeded) }},
			{says: "--accept"},
		}},

		{"an annotation", "Risk", "DoNotDisrupt", "do-not-disrupt=true", protected("true"), []fixTest{
			{says: "until someone removes the annotation", keeps: 1, during: func(s *scene) {
				s.Kubectl("annotate", "pods", "--all", "karpenter.sh/do-not-disrupt-").WantExit(0)
			}},
			{says: "--accept", keeps: 1},
		}},

		{"a wait for a server", "Stall", "EndlessWait", "would wait for ever", func(s *scene) {
			s.app, s.flags = s.Deployment("web", 2).On(s.a, s.b).Create(), []string{"--wait-for-pods=app=web"}
		}, []fixTest{{says: "out of the selector", do: func(s *scene) { s.flags = nil }, keeps: 1}, {says: "--accept", during: deleteFirst, keeps: 1}}},
	})
}

func TestFixesForDowntime(t *testing.T) {
	recreateFixes := []fixTest{
		{says: "add a replica", do: scaleTo("deployment", "2"), keeps: 1},
		{says: "RollingUpdate, with a maxSurge of 1) and drain with --zero-downtime", keeps: 1, do: func(s *scene) {
			patch("deployment", "web", `{"strategy":{"type":"RollingUpdate","rollingUpdate":{"maxSurge":1}}}`)(s)
			s.flags = []string{"--zero-downtime"}
		}},
		{says: "--accept", after: readyOnB(1)},
	}
	followFixes(t, []situation{
		{"one replica", "Risk", "Downtime", "only ready pod", func(s *scene) {
			s.app = s.Deployment("web", 1).On(s.a)
			s.Create(s.app, s.Deployment("zoo", 1).On(s.a).Recreate())
		}, []fixTest{{says: "--zero-downtime --accept", keeps: 1}, {says: "add a replica", do: scaleTo("deployment", "2"), keeps: 1}, {says: "--accept"}}},

		{"Recreate", "Risk", "Downtime", "only ready pod", func(s *scene) { s.app = s.Deployment("web", 1).On(s.a).Recreate().Create() }, recreateFixes},

		{"a webhook's only backend", "Blocker", "LastWebhookBackend", "it would never come back", func(s *scene) {
			s.app = s.Deployment("policy", 1).On(s.a).Service().Create()
			standin.PodWebhook{Backend: s.app}.Start(s.Env)
		}, []fixTest{
			{says: "--zero-downtime", keeps: 1},
			{says: "add a replica", do: scaleTo("deployment", "2"), keeps: 1, after: readyOnB(2)},
			{says: "exempt the backends", after: readyOnB(1), do: func(s *scene) {
				s.Kubectl("patch", "validatingwebhookconfiguration", s.Namespace+"-policy.example.com", "-p",
					`{"webhooks":[{"name":"policy.example.com","objectSelector":{"matchExpressions":[{"key":"app","operator":"NotIn","values":["policy"]}]}}]}`).WantExit(0)
			}},
			{says: "--accept", after: func(s *scene) {
				s.Kubectl("run", "new", "--image=new", "--dry-run=server").WantExit(1).WantStderr("failed calling webhook")
			}},
		}},
	})
}

func TestFixesForRoom(t *testing.T) {
	followFixes(t, []situation{
		{"a replica on every node", "Stall", "NoRoom", "anti-affinity", func(s *scene) {
			s.app, s.flags = s.Deployment("web", 2).On(s.a, s.b).AwayFrom("web", host).Create(), []string{"--zero-downtime"}
		}, []fixTest{{says: "add a node", do: addNode, keeps: 1}, {says: "--accept", keeps: 1}}},

		{"a local volume", "Stall", "PinnedToNode", "until the uncordon", func(s *scene) {
			s.ClaimTiedTo("data", host, s.a)
			s.app, s.flags = s.StatefulSet("db", 1).On(s.a).Claim("data").Create(), []string{"--wait-for-ready"}
		}, []fixTest{{says: "--accept"}}},

		{"a budget on the only node", "Stall", "BudgetNeedsRoom", "", func(s *scene) {
			s.app = s.StatefulSet("db", 3).On(s.a).MaxUnavailable("1").Create()
			s.DeleteNode(s.b)
		}, []fixTest{{says: "add a node", do: addNode, keeps: 2}}},

		{"a budget with room for none", "Stall", "BudgetNeedsRoom", "", func(s *scene) {
			s.app = s.Deployment("web", 4).On(s.a, s.b).Requests("cpu", "15").MaxUnavailable("1").Create()
		}, []fixTest{{says: "add a node", do: addNode, keeps: 3}, {says: "leaves 2 of its 4 ready pods", keeps: 2}}},

		{"a template that names the node", "Risk", "ReturnsToNode", "names the node", func(s *scene) {
			s.app = s.Deployment("web", 1).NamesNode(s.a).Create()
		}, []fixTest{
			{says: "kubectl edit", do: func(s *scene) { s.Shell = s.WithEnv("KUBE_EDITOR=sed -i.old /nodeName/d") }, after: readyOnB(1)},
			{says: "--accept"},
		}},
	})
}

func TestFixesForBudgets(t *testing.T) {
	frozen := func(s *scene, meta metav1.ObjectMeta) {
		s.app = s.StatefulSet("db", 3).On(s.a, s.a, s.b).Create()
		s.Add(&policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: s.app.Selector(), MaxUnavailable: harness.Amount("0")}})
		s.Eventually("the budget's status", func() bool { return s.GetBudget(meta.Name).Status.CurrentHealthy == 3 })
	}
	heal := func(pod string) func(*scene) {
		return func(s *scene) {
			s.SetReady(pod, true)
			s.app.WaitReady(len(s.app.Pods()))
		}
	}
	sicken := func(s *scene, pod string) {
		s.SetReady(pod, false)
		s.app.WaitReady(len(s.app.Pods()) - 1)
	}
	followFixes(t, []situation{
		{"one replica", "Stall", "BudgetNeverAllows", "minAvailable: 1", func(s *scene) { s.app = s.Deployment("web", 1).On(s.a).MinAvailable("1").Create() }, []fixTest{
			{says: "--zero-downtime", keeps: 1},
			{says: "add a replica", do: scaleTo("deployment", "2"), keeps: 1},
			{says: "lets its only ready pod go", after: readyOnB(1)},
		}},

		{"a name that a shell would run", "Stall", "BudgetNeverAllows", "", func(s *scene) { frozen(s, metav1.ObjectMeta{Name: "web; echo it's $HOME"}) },
			[]fixTest{{says: "kubectl patch pdb", keeps: 2}}},

		{"Helm's", "Stall", "BudgetNeverAllows", "", func(s *scene) {
			frozen(s, metav1.ObjectMeta{Name: "db", Annotations: map[string]string{"meta.helm.sh/release-name": "db"}})
		}, []fixTest{{says: "(maxUnavailable: 1) in the source that Helm applies", do: patch("pdb", "db", `{"maxUnavailable":1}`), keeps: 2}}},

		{"an unready pod elsewhere", "Stall", "BudgetUnhealthy", "", func(s *scene) {
			s.app = s.StatefulSet("db", 3).On(s.a, s.b, s.b).MaxUnavailable("1").Create()
			sicken(s, s.app.Pods().On(s.b)[0].Name)
		}, []fixTest{{says: "repair the pods", do: func(s *scene) { heal(s.app.Pods().On(s.b)[0].Name)(s) }, keeps: 2}}},

		{"an ordered StatefulSet", "Stall", "EndlessWait", "until its pod db-0 is ready", func(s *scene) {
			s.app = s.StatefulSet("db", 1).On(s.b)
			s.app.Object.(*appsv1.StatefulSet).Spec.PodManagementPolicy = appsv1.OrderedReadyPodManagement
			s.app.Create()
			s.Cordon(s.b)
			s.PatchNode(s.a, `{"spec":{"taints":null}}`)
			scaleTo("statefulset", "2")(s)
			s.PatchNode(s.b, `{"spec":{"unschedulable":null}}`)
			sicken(s, "db-0")
			s.flags = []string{"--wait-for-ready"}
		}, []fixTest{{says: "repair that pod", do: heal("db-0"), keeps: 1}}},

		{"an overlap", "Blocker", "OverlappingBudgets", "", func(s *scene) {
			s.app = s.Deployment("web", 2).On(s.a).MaxUnavailable("1").Create()
			s.AddBudget("web-too", policyv1.PodDisruptionBudgetSpec{Selector: s.app.Selector(), MinAvailable: harness.Amount("1")})
		}, []fixTest{
			{says: "narrow their selectors", do: patch("pdb", "web-too", `{"selector":{"matchLabels":{"app":"other"}}}`), keeps: 1},
			{says: "kubectl delete pdb web-too", keeps: 1},
		}},
	})
}

// releasedBy has the fixes for a hold that its operator ends. The test plays one that has no stand-in.
func releasedBy(keeps int, operator func(*scene)) []fixTest {
	return []fixTest{{says: "leave it to the operator", during: operator, keeps: keeps}, {says: "--accept", during: operator, keeps: keeps}}
}

func TestFixesForOperators(t *testing.T) {
	const clusters = "clusters.postgresql.cnpg.io"
	setRole := func(s *scene, node, role string) {
		s.PatchPod(s.app.Pods().On(node)[0].Name, `{"metadata":{"labels":{"spilo-role":"`+role+`"}}}`)
	}
	withoutWebhook := func(s *scene) {
		s.app = standin.Strimzi{Name: "bus", Nodes: []string{s.a, s.b}}.Start(s.Env)
		s.Kubectl("delete", "validatingwebhookconfiguration", s.Namespace+"-strimzi-drain-cleaner.strimzi.io").WantExit(0)
	}
	followFixes(t, []situation{
		{"a primary", "Risk", "OperatorManaged", "CloudNativePG switches over", func(s *scene) {
			s.app = standin.CloudNativePG{Name: "db", Nodes: []string{s.a, s.b}}.Start(s.Env)
		}, releasedBy(1, nil)},

		{"a single instance", "Stall", "BudgetNeverAllows", "no other instance", func(s *scene) {
			s.app = standin.CloudNativePG{Name: "db", Nodes: []string{s.a}}.Start(s.Env)
		}, []fixTest{
			{says: "spec.instances: 2", do: patch(clusters, "db", `{"instances":2}`), keeps: 1},
			{says: "let it go down, by turning the budget off in its custom resource (spec.enablePDB: false)", do: patch(clusters, "db", `{"enablePDB":false}`)},
		}},

		{"a replica on a cordoned node", "Stall", "BudgetNeverAllows", "every other instance is on a cordoned node", func(s *scene) {
			s.app = standin.CloudNativePG{Name: "db", Nodes: []string{s.a, s.b}}.Start(s.Env)
			s.Cordon(s.b)
			addNode(s)
		}, []fixTest{{says: "by draining its node", do: func(s *scene) { s.Ops("drain", s.b).WantExit(0) }, keeps: 1}}},

		{"a master", "Risk", "OperatorManaged", "Zalando's Postgres operator", func(s *scene) {
			s.app = s.StatefulSet("db", 2).On(s.a, s.b).Create()
			setRole(s, s.a, "master")
			s.AddBudget("postgres-db-pdb", policyv1.PodDisruptionBudgetSpec{
				MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"spilo-role": "master"}},
			})
		}, releasedBy(1, func(s *scene) {
			setRole(s, s.b, "master")
			setRole(s, s.a, "replica")
		})},

		{"an OSD while Ceph recovers", "Risk", "OperatorManaged", "Ceph is healthy", func(s *scene) {
			s.app = s.Deployment("rook-ceph-osd", 2).On(s.a, s.b).Create()
			s.AddBudget("rook-ceph-osd-host-a", policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(0)), Selector: s.app.Selector()})
		}, releasedBy(1, func(s *scene) {
			s.AddBudget("rook-ceph-osd", policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt32(1)), Selector: s.app.Selector()})
			s.DeleteBudget("rook-ceph-osd-host-a")
		})},

		{"a storage manager", "Risk", "OperatorManaged", "Longhorn deletes it", func(s *scene) { s.app = standin.Longhorn{}.Start(s.Env) }, releasedBy(1, nil)},

		{"a broker", "Risk", "OperatorManaged", "Strimzi restarts", func(s *scene) {
			s.app = standin.Strimzi{Name: "bus", Nodes: []string{s.a, s.a, s.b}}.Start(s.Env)
		}, releasedBy(2, nil)},

		{"a broker with no webhook", "Stall", "BudgetNeverAllows", "no webhook on pods/eviction", withoutWebhook, []fixTest{{
			says: "have its custom resource allow a disruption", keeps: 1,
			do: patch("kafkas", "bus", `{"kafka":{"template":{"podDisruptionBudget":{"maxUnavailable":1}}}}`),
		}}},

		{"a broker on a dead node", "Stall", "BudgetNeverAllows", "the node is not Ready", func(s *scene) {
			s.app = standin.Strimzi{Name: "bus", Nodes: []string{s.a, s.b}}.Start(s.Env)
			standin.DeadNode(s.Env, s.a)
		}, []fixTest{{says: "repair the node", do: func(s *scene) { s.ReviveKubelet(s.a) }, keeps: 1}}},

		{"a machine", "Risk", "OperatorManaged", "migrates the machine live", func(s *scene) { s.app = standin.KubeVirt{Name: "vm", Node: s.a}.Start(s.Env) }, releasedBy(1, nil)},

		{"a machine that cannot migrate", "Stall", "EvictionDenied", "not live-migratable", func(s *scene) {
			s.app = standin.KubeVirt{Name: "vm", Node: s.a, NotMigratable: true, NoBudget: true}.Start(s.Env)
		}, []fixTest{{says: "stop the machine", do: finish}}},
	})
}

func TestFixesForADeadNode(t *testing.T) {
	dead := func(flags ...string) func(*scene) {
		return func(s *scene) {
			s.app, s.flags = s.StatefulSet("db", 1).On(s.a).Template(func(template *corev1.PodTemplateSpec) {
				template.Spec.TerminationGracePeriodSeconds = new(int64(1))
			}).Create(), flags
			standin.DeadNode(s.Env, s.a)
		}
	}
	repair := fixTest{says: "repair the node", do: func(s *scene) { s.ReviveKubelet(s.a) }, after: readyOnB(1)}
	followFixes(t, []situation{
		{"its kubelet", "Stall", "NodeNotReady", "no kubelet will confirm", dead(), []fixTest{repair, {says: "leave its pods terminating"}}},
		{"its StatefulSet", "Risk", "NodeNotReady", "cannot replace its pods while they stay Terminating", dead(), []fixTest{repair, {
			says: corev1.TaintNodeOutOfService + "=nodeshutdown:NoExecute", after: readyOnB(1),
			// Older servers do not know the taint.
			do: func(s *scene) {
				if !s.AtLeast(26) {
					s.flags = []string{"--grace-period=0"}
				}
			},
		}}},
	})
}

func TestFixesForPods(t *testing.T) {
	release := func(s *scene) { s.PatchPod(s.app.Pods().On(s.a)[0].Name, `{"metadata":{"finalizers":null}}`) }
	followFixes(t, []situation{
		{"a DaemonSet", "Blocker", "DaemonSet", "", func(s *scene) { s.app = s.DaemonSet("agent").Create() }, []fixTest{{says: "--ignore-daemonsets", keeps: 2}}},

		{"an emptyDir", "Blocker", "LocalStorage", "", func(s *scene) { s.app = s.Deployment("cache", 2).On(s.a, s.b).EmptyDir().Create() },
			[]fixTest{{says: "--delete-emptydir-data", keeps: 1}}},

		{"no controller", "Blocker", "Unmanaged", "", func(s *scene) { s.app = s.Pod("bare").On(s.a).Create() }, []fixTest{{says: "--force"}}},

		{"a finalizer", "Stall", "Finalizer", "", func(s *scene) {
			s.app = s.Deployment("web", 2).On(s.a, s.b).Finalizer("example.com/backup").Create()
		}, []fixTest{{says: "the finalizer's controller", do: release, keeps: 1}, {says: "--accept", during: release, keeps: 1}}},

		{"claims that may not be read", "Blocker", "Forbidden", "persistentvolumeclaims", func(s *scene) {
			s.CSIClaim("data", standin.Driver, corev1.ReadWriteMany)
			s.app, s.flags = s.StatefulSet("db", 2).On(s.a, s.b).Claim("data").Create(), []string{"--wait-for-volumes", "--accept=NotChecked"}
			s.Shell = s.WithRights(harness.Rule("get,list,watch,patch", "nodes"), harness.Rule("list,watch", "pods"), harness.Rule("create", "pods/eviction"))
		}, []fixTest{
			{says: "grant get and list on persistentvolumeclaims", keeps: 1, do: func(s *scene) { s.Grant("", harness.Rule("get,list", "persistentvolumeclaims")) }},
			{says: "--wait-for-volumes=false", keeps: 1},
		}},
	})
}
