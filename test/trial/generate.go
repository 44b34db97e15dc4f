package trial

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const (
	host, zone     = corev1.LabelHostname, corev1.LabelTopologyZone
	dedicatedTaint = "example.com/dedicated"
	diskLabel      = "example.com/disk"
	// startTime keeps a replacement from being ready before the evictions that were sent with its pod's.
	startTime = time.Second
)

// cluster is a generated cluster. A seed always gives the same one, pod for pod.
type cluster struct {
	*harness.Env
	random    *rand.Rand
	nodes     []*node
	leaving   []string
	workloads []*workload
	// flags are those of the plan and of the drain.
	flags []string
	// servers are all workloads that are down with no ready pod, and batch those that do work.
	servers []*harness.Workload
	batch   []*batch
	// backend is that of a webhook on the creation of every pod, or nil.
	backend *harness.Workload
	changes
	// stop ends the stand-ins, which would otherwise run until the last of a benchmark's trials has ended.
	stop context.CancelFunc
}

// shortTest is a test whose context ends early.
type shortTest struct {
	testing.TB
	ctx context.Context
}

func (t shortTest) Context() context.Context { return t.ctx }

type node struct {
	name, zone   string
	tainted, ssd bool
	freeCPU      int
}

type workload struct {
	*harness.Workload
	cpu   int
	homes []*node
	// suits says where a first pod may go, so that most clusters start as a scheduler left them.
	suits               func(*node) bool
	tolerates, hostPort bool
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (c *cluster) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func generate(e *harness.Env, seed uint64) *cluster {
	ctx, stop := context.WithCancel(e.T.Context())
	e.T = shortTest{e.T, ctx}
	c := &cluster{Env: e, random: rand.New(rand.NewPCG(seed, 0)), stop: stop}
	zones := pick(c.random, 2, 3)
	for i := range pick(c.random, 3, 4, 4, 5) {
		c.addNode(i, fmt.Sprintf("zone-%d", i%zones))
	}
	c.leaving = []string{c.nodes[0].name}
	if len(c.nodes) > 3 && c.oneIn(4) {
		c.leaving = append(c.leaving, c.nodes[1].name)
	}
	var all []*harness.Workload
	for i := range pick(c.random, 2, 3, 3, 4) {
		if w := c.describeWorkload(fmt.Sprintf("app-%d", i)); w != nil {
			c.workloads, all = append(c.workloads, w), append(all, w.Workload)
		}
	}
	e.Create(all...)
	c.servers = all
	c.chooseFlags()
	c.addOperators()
	if c.oneIn(6) {
		c.sicken(pick(c.random, c.workloads...))
	}
	c.addChanges(seed)
	return c
}

func (c *cluster) chooseFlags() {
	c.flags = pick(c.random, nil, nil, []string{"--zero-downtime"}, []string{"--zero-downtime"}, []string{"--wait-for-ready"})
	if c.oneIn(2) {
		c.flags = append(c.flags, "--wait-for-volumes")
	}
	if c.oneIn(3) {
		c.flags = append(c.flags, waitForJobs)
	}
}

func (c *cluster) addNode(i int, in string) {
	n := &node{zone: in, tainted: i > 0 && c.oneIn(6), ssd: i == 0 || c.oneIn(2), freeCPU: pick(c.random, 3000, 4000, 4000, 6000)}
	options := []harness.NodeOption{harness.Zone(in), harness.Capacity(corev1.ResourceCPU, millis(n.freeCPU))}
	if n.tainted {
		options = append(options, harness.Taint(dedicatedTaint))
	}
	if i == 0 {
		// A scheduler that is slow to see the cordon must not put a replacement back.
		options = append(options, harness.Taint("example.com/old"))
	}
	if n.ssd {
		options = append(options, harness.Label(diskLabel, "ssd"))
	}
	if c.oneIn(8) {
		options = append(options, harness.Capacity(corev1.ResourcePods, "4"))
	}
	n.name = c.Node(strconv.Itoa(i), options...)
	c.nodes = append(c.nodes, n)
}

func millis(cpu int) string { return fmt.Sprintf("%dm", cpu) }

// describeWorkload returns nil if not one pod of it fits. The replica count is settled last,
// since it depends on how many do.
func (c *cluster) describeWorkload(name string) *workload {
	w := &workload{cpu: pick(c.random, 100, 500, 1000, 1000, 1500, 2000), tolerates: c.oneIn(4), suits: func(*node) bool { return true }}
	constrain := c.chooseConstraint(name, w)
	for range pick(c.random, 1, 2, 3, 3, 4, 5) {
		open := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.freeCPU < w.cpu || n.tainted && !w.tolerates || !w.suits(n) })
		if len(open) > 0 {
			// Budgets matter most where several of their pods leave together.
			home := pick(c.random, open[0], pick(c.random, open...), pick(c.random, open...))
			home.freeCPU -= w.cpu
			w.homes = append(w.homes, home)
		}
	}
	if len(w.homes) == 0 {
		return nil
	}
	var names []string
	for _, home := range w.homes {
		names = append(names, home.name)
	}
	describe := pick(c.random, c.Deployment, c.Deployment, c.ReplicaSet, c.StatefulSet)
	w.Workload = describe(name, len(names)).On(names...).StartsIn(startTime)
	constrain()
	c.addRequests(w)
	c.addBudget(w)
	if w.tolerates {
		w.Tolerate(dedicatedTaint)
	}
	if c.oneIn(12) {
		w.Critical()
	}
	return w
}

// chooseConstraint narrows w.suits, and returns what puts the constraint in the template.
func (c *cluster) chooseConstraint(name string, w *workload) func() {
	key := pick(c.random, host, zone)
	other := w
	if len(c.workloads) > 0 {
		other = pick(c.random, c.workloads...)
	}
	near := func(of *workload, n *node) bool {
		return slices.ContainsFunc(of.homes, func(home *node) bool { return home == n || key == zone && home.zone == n.zone })
	}
	switch c.random.IntN(12) {
	case 0:
		w.suits = func(n *node) bool { return n.ssd }
		return func() { w.OnlyOn(diskLabel, "ssd") }
	case 1:
		w.suits = func(n *node) bool { return !near(w, n) }
		return func() { w.AwayFrom(name, key) }
	case 2:
		w.suits = func(n *node) bool { return !near(other, n) }
		return func() { w.AwayFrom(other.Name, key) }
	case 3:
		w.suits = func(n *node) bool { return len(other.homes) == 0 || near(other, n) }
		return func() { w.Near(other.Name, key) }
	case 4, 5:
		return func() { w.SpreadOver(key) }
	case 6:
		w.suits = func(n *node) bool { return !slices.Contains(w.homes, n) }
		w.hostPort = true
		return func() { w.HostPort(8080) }
	case 7:
		first := c.nodes[0]
		w.suits = func(n *node) bool { return n == first || key == zone && n.zone == first.zone }
		return func() {
			c.ClaimTiedTo(name, key, map[string]string{host: first.name, zone: first.zone}[key])
			w.Claim(name)
		}
	default:
		return func() {}
	}
}

func (c *cluster) addRequests(w *workload) {
	if !c.oneIn(4) {
		w.Requests(corev1.ResourceCPU, millis(w.cpu))
		return
	}
	w.Requests(corev1.ResourceCPU, "50m").Template(func(template *corev1.PodTemplateSpec) {
		requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(millis(w.cpu))}
		template.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "example.invalid/init", Resources: corev1.ResourceRequirements{Requests: requests}}}
	})
}

func (c *cluster) addBudget(w *workload) {
	switch c.random.IntN(12) {
	case 0, 1, 6, 7:
		return
	case 2:
		w.MinAvailable(pick(c.random, "1", "2", "3"))
	case 3:
		w.MinAvailable(pick(c.random, "30%", "50%", "75%"))
	case 4:
		w.MaxUnavailable(pick(c.random, "0", "10%", "50%", "2"))
	case 5:
		w.MinAvailable(strconv.Itoa(len(w.homes) - 1))
	default:
		w.MaxUnavailable("1")
	}
	if c.oneIn(4) {
		w.Budget(func(spec *policyv1.PodDisruptionBudgetSpec) {
			spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
		})
	}
}

// sicken makes one pod fail its readiness probe.
func (c *cluster) sicken(w *workload) {
	c.SetReady(w.Pods().On(pick(c.random, w.homes...).name)[0].Name, false)
	w.WaitReady(len(w.homes) - 1)
}
