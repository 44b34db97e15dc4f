package plan_test

import (
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

func zeroDowntime() plan.Options {
	return plan.Options{ZeroDowntime: true, Wait: plan.Waits{Ready: true}}
}

// guardPrimary gives the workload's first pod a label, and a budget that never releases it.
func guardPrimary(c *mt.Cluster, w *mt.Workload, label, value string) *cluster.Budget {
	w.Pods[0].Labels[label] = value
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{label: value}}
	return c.Budget("db-primary", policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(1))})
}

func database(c *mt.Cluster, group string, nodes ...string) *mt.Workload {
	db := c.Custom(group, "Cluster", "db", nodes...)
	guardPrimary(c, db, "role", "primary").Manager.Owner = db.Owner.Ref
	return db
}

func TestSwitchovers(t *testing.T) {
	const cnpg, other = "postgresql.cnpg.io", "example.com"
	pair := func(c *mt.Cluster) { database(c, cnpg, "a", "b") }
	check(t, []scenario{
		{name: "CloudNativePG", build: pair, want: "Risk OperatorManaged", says: "CloudNativePG switches over"},
		{name: "with no downtime", options: zeroDowntime(), build: pair, want: "Risk OperatorManaged"},
		{name: "an accepted Stall does not cover it", options: plan.Options{Accept: report.Acceptances{{Reason: report.BudgetNeverAllows, Namespace: "shop", Name: "db-primary"}}},
			build: pair, want: "Risk OperatorManaged"},
		{name: "one instance", build: func(c *mt.Cluster) { database(c, cnpg, "a") }, want: "Stall BudgetNeverAllows", says: "spec.enablePDB: false", never: "kubectl"},
		{name: "an unready replica", build: func(c *mt.Cluster) { database(c, cnpg, "a", "b", "b").Unready(2) }, want: "Stall BudgetNeverAllows", says: "too few of its instances"},
		{name: "a replica on a cordoned node", build: func(c *mt.Cluster) {
			c.Node("b", mt.Cordoned)
			c.Node("c")
			pair(c)
		}, want: "Stall BudgetNeverAllows", says: "on a cordoned node"},
		{name: "and another that is not", build: func(c *mt.Cluster) {
			c.Node("c", mt.Cordoned)
			database(c, cnpg, "a", "b", "c")
		}, want: "Risk OperatorManaged"},
		{name: "a replica that moves first", build: func(c *mt.Cluster) { database(c, cnpg, "a", "a") }, want: "Risk OperatorManaged"},
		{name: "and has no room", build: func(c *mt.Cluster) { database(c, cnpg, "a", "a").Requests("cpu", "5") }, want: "Stall BudgetNeverAllows, Risk NoRoom", says: "must start first"},
		{name: "a person's budget over all instances", build: func(c *mt.Cluster) { c.Custom(cnpg, "Cluster", "db", "a", "b").MinAvailable("2") }, want: "Stall BudgetNeverAllows"},
		{name: "Zalando", build: func(c *mt.Cluster) {
			guardPrimary(c, c.Workload(cluster.KindStatefulSet, "db", "a", "b"), "spilo-role", "master")
		},
			want: "Risk OperatorManaged", says: "switches over"},
		{name: "with one instance", build: func(c *mt.Cluster) {
			guardPrimary(c, c.Workload(cluster.KindStatefulSet, "db", "a"), "spilo-role", "master")
		}, want: "Risk Downtime, Risk OperatorManaged"},
		{name: "an unknown operator's budget over all pods", build: func(c *mt.Cluster) {
			search := c.Workload(cluster.KindStatefulSet, "search", "a", "b", "b").MinAvailable("3")
			search.Manager.Owner = cluster.Ref{Group: "elasticsearch.k8s.elastic.co", Kind: "Elasticsearch", Namespace: "shop", Name: "search"}
		}, want: "Stall BudgetNeverAllows", says: "through its owner"},
		{name: "no ready standby", build: func(c *mt.Cluster) { database(c, other, "a", "b").Unready(1) }, want: "Stall BudgetNeverAllows"},
		{name: "any other operator", build: func(c *mt.Cluster) { database(c, other, "a", "b", "b").Unready(2) }, want: "Risk OperatorManaged", says: "the operator of Cluster shop/db"},
		{name: "with one replica", build: func(c *mt.Cluster) { database(c, other, "a").Owner.ScaleRead = true }, want: "Stall BudgetNeverAllows", never: "kubectl"},
	})
}

func TestStorageOperators(t *testing.T) {
	longhorn := func(c *mt.Cluster) {
		c.Custom("longhorn.io", "InstanceManager", "manager", "a").RunsOnce().Tolerate("").MinAvailable("1")
	}
	check(t, []scenario{
		{name: "Longhorn", build: longhorn, want: "Risk OperatorManaged", says: "once the node's volumes have left"},
		{name: "with no downtime", options: zeroDowntime(), build: longhorn, want: "Risk OperatorManaged"},
		{name: "Rook", build: func(c *mt.Cluster) { c.Deployment("rook-ceph-osd", "a", "b").MaxUnavailable("0") }, want: "Risk OperatorManaged", says: "Ceph is healthy"},
		{name: "a share manager is started again", build: func(c *mt.Cluster) { c.Custom("longhorn.io", "ShareManager", "share", "a").RunsOnce() }, want: "Risk Downtime"},
		{name: "a game server is not", build: func(c *mt.Cluster) { c.Custom("agones.dev", "GameServer", "match", "a").Owner.HasScale = true }, want: "Blocker WorkLost"},
	})
}

func TestABudgetThatWillOpenKeepsNoWorkloadUp(t *testing.T) {
	shared := func(name string, unavailable int32) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			label := func(pod *corev1.Pod) { pod.Labels["shared"] = "true" }
			c.Workload(cluster.KindStatefulSet, "first", "a").Edit(label)
			c.Workload(cluster.KindStatefulSet, "second", "b").Edit(label).Unready(0)
			selector := &metav1.LabelSelector{MatchLabels: map[string]string{"shared": "true"}}
			c.Budget(name, policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(unavailable))})
		}
	}
	check(t, []scenario{
		{name: "when another workload recovers", build: shared("db", 1), want: "Stall BudgetUnhealthy, Risk Downtime"},
		{name: "when Rook opens it", options: plan.Options{AvoidDowntime: plan.Await}, build: shared("rook-ceph-osd-host-a", 0), want: "Risk Downtime, Risk OperatorManaged"},
	})
}

func TestRookReleasesOneHostAtATime(t *testing.T) {
	c := mt.NewCluster("a", "b", "c")
	for _, node := range []string{"a", "b", "c"} {
		c.Deployment("osd-"+node, node).Selects(corev1.LabelHostname, node).Edit(func(pod *corev1.Pod) { pod.Labels["osd"] = "true" })
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"osd": "true"}}
	c.Budget("rook-ceph-osd", policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(1))})
	for want, nodes := range map[string][]string{"": {"a"}, "1 BudgetNeedsRoom": {"a", "b"}} {
		if got := plan.Together(c.Index().Snapshot, nodes, plan.Options{}).Findings.Failing(report.Stall).Summary(); got != want {
			t.Errorf("%v: got %q, want %q", nodes, got, want)
		}
	}
}

func TestOperatorsWithWebhooks(t *testing.T) {
	kafka := func(c *mt.Cluster, webhook, resource string, nodes ...string) *mt.Workload {
		c.Webhook(webhook, resource, "")
		brokers := c.Custom("core.strimzi.io", "StrimziPodSet", "kafka", nodes...)
		brokers.Edit(func(pod *corev1.Pod) {
			pod.Labels["strimzi.io/kind"], pod.Labels["strimzi.io/name"] = "Kafka", "bus-kafka"
		})
		brokers.MinAvailable("3")
		return brokers
	}
	machine := func(c *mt.Cluster, migration cluster.Migration) *mt.Workload {
		c.Webhook("interceptor.kubevirt.io", "pods/eviction", "")
		vm := c.Custom("kubevirt.io", "VirtualMachineInstance", "vm", "a").RunsOnce()
		vm.Owner.Migration = migration
		return vm
	}
	check(t, []scenario{
		{name: "Strimzi", build: func(c *mt.Cluster) { kafka(c, "cleaner.strimzi.io", "pods/eviction", "a", "b", "b") }, want: "Risk OperatorManaged"},
		{name: "Kafka Connect", build: func(c *mt.Cluster) {
			kafka(c, "cleaner.strimzi.io", "pods/eviction", "a", "b", "b").Edit(func(pod *corev1.Pod) { pod.Labels["strimzi.io/kind"] = "KafkaConnect" })
		}, want: "Stall BudgetNeverAllows"},
		{name: "Cruise Control", build: func(c *mt.Cluster) {
			kafka(c, "cleaner.strimzi.io", "pods/eviction", "a", "b", "b").Edit(func(pod *corev1.Pod) { pod.Labels["strimzi.io/name"] = "bus-cruise-control" })
		}, want: "Stall BudgetNeverAllows"},
		{name: "another operator's webhook", build: func(c *mt.Cluster) { kafka(c, "interceptor.kubevirt.io", "pods/eviction", "a", "b", "b") }, want: "Stall BudgetNeverAllows", says: "no webhook"},
		{name: "a policy engine's", build: func(c *mt.Cluster) { kafka(c, "policy.example.com", "*/*", "a", "b", "b") }, want: "Stall BudgetNeverAllows"},
		{name: "a broker that does not come back", build: func(c *mt.Cluster) {
			kafka(c, "cleaner.strimzi.io", "pods/eviction", "a", "a", "b").Requests("cpu", "3")
		},
			want: "Stall BudgetNeverAllows, Risk NoRoom"},
		{name: "an unready broker", build: func(c *mt.Cluster) { kafka(c, "cleaner.strimzi.io", "pods/eviction", "a", "b", "b").Unready(2) },
			want: "Stall BudgetNeverAllows", says: "too few of its instances are ready"},
		{name: "KubeVirt", options: zeroDowntime(), build: func(c *mt.Cluster) { machine(c, cluster.MigratesLive).MinAvailable("1") }, want: "Risk OperatorManaged", says: "migrates"},
		{name: "with no budget", build: func(c *mt.Cluster) { machine(c, cluster.MigratesLive) }, want: "Risk OperatorManaged", says: "A webhook denies"},
		{name: "not migratable", build: func(c *mt.Cluster) { machine(c, cluster.CannotMigrate) }, want: "Stall EvictionDenied", says: "not live-migratable"},
		{name: "the strategy External", build: func(c *mt.Cluster) {
			var external cluster.VirtualMachineInstance
			external.Spec.EvictionStrategy = "External"
			machine(c, cluster.FromVirtualMachine(cluster.Ref{}, &external).Migration)
		}, want: "Stall EvictionDenied", says: "evictionStrategy is External"},
		{name: "with its budget", build: func(c *mt.Cluster) { machine(c, cluster.LeavesExternally).MinAvailable("1") },
			want: "Stall BudgetNeverAllows", says: "evictionStrategy is External"},
		{name: "nowhere to migrate to", build: func(c *mt.Cluster) { machine(c, cluster.MigratesLive).Requests("cpu", "5") }, want: "Stall EvictionDenied", says: "no room"},
		{name: "a machine that shuts down", options: zeroDowntime(), build: func(c *mt.Cluster) { machine(c, cluster.ShutsDown) }, want: "Blocker Downtime, Blocker WorkLost"},
		{name: "and has a budget", options: plan.Options{Force: true}, build: func(c *mt.Cluster) { machine(c, cluster.ShutsDown).MinAvailable("1") },
			want: "Stall BudgetNeverAllows, Risk WorkLost"},
		{name: "a deletion starts no migration", options: plan.Options{DisableEviction: true}, build: func(c *mt.Cluster) { machine(c, cluster.MigratesLive) }, want: "Blocker WorkLost"},
	})
}

func TestLastWebhookBackend(t *testing.T) {
	guard := func(resource string, edits ...func(*registrationv1.ValidatingWebhook)) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Deployment("policy", "a")
			c.Webhook("policy.example.com", resource, "policy", edits...)
		}
	}
	notExempt := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "exempt", Operator: metav1.LabelSelectorOpDoesNotExist}}}
	byLabel := guard("pods", func(w *registrationv1.ValidatingWebhook) { w.NamespaceSelector = notExempt })
	labelled := func(namespace map[string]string) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			byLabel(c)
			c.Namespaces = map[string]labels.Set{mt.Namespace: namespace}
		}
	}
	const blocker, risk = "Blocker LastWebhookBackend, Risk Downtime", "Risk Downtime, Risk LastWebhookBackend"
	check(t, []scenario{
		{name: "its own replacement", build: guard("pods"), want: blocker, says: "never come back; pass --zero-downtime"},
		{name: "by a wildcard", build: guard("*/*"), want: blocker},
		{name: "other resources", build: guard("configmaps"), want: risk},
		{name: "other namespaces", build: guard("pods", func(w *registrationv1.ValidatingWebhook) {
			w.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "other"}}
		}), want: risk},
		{name: "other pods", build: guard("pods", func(w *registrationv1.ValidatingWebhook) { w.ObjectSelector = mt.Selecting("web") }), want: risk},
		{name: "an exempt namespace", build: labelled(map[string]string{"exempt": "true"}), want: risk},
		{name: "one that is not", build: labelled(map[string]string{}), want: blocker},
		{name: "one that was not read", build: byLabel, want: risk},
		{name: "it fails open", build: guard("pods", func(w *registrationv1.ValidatingWebhook) { w.FailurePolicy = new(registrationv1.Ignore) }), want: "Risk Downtime"},
		{name: "surged", options: zeroDowntime(), build: guard("pods")},
		{name: "a backend stays", build: func(c *mt.Cluster) {
			c.Deployment("policy", "a", "b")
			c.Webhook("policy.example.com", "pods", "policy")
		}},
		{name: "a budget keeps one", build: func(c *mt.Cluster) {
			c.Deployment("policy", "a", "a").MinAvailable("1")
			c.Webhook("policy.example.com", "pods", "policy")
		}},
	})
}
