package history

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const (
	// stallAfter is how long nothing may change before a command counts as hung. The longest that
	// the plugin waits with nothing to see is two minutes, for a node that was refused in its turn.
	stallAfter = 135 * time.Second
	// disruptionTimeout is how long an eviction that was cut short blocks its budget.
	disruptionTimeout = 2 * time.Minute
)

// Recorder writes a History. Call its methods from the test's goroutine.
type Recorder struct {
	e         *harness.Env
	runs      []*Run
	holds     []Hold
	uncordons []Uncordon
	// catchUps has one for each watch.
	catchUps []func()
	lag      func() time.Duration

	mutex   sync.Mutex
	initial State
	began   time.Time
	events  []event
	// latest takes the events in the order of their arrival.
	latest     State
	lastChange time.Time
}

type event struct {
	revision Revision
	time     time.Time
	object   Object
	deleted  bool
}

// Record starts the watches. Call it once the cluster has settled. A test that fails logs the timeline.
func Record(e *harness.Env) *Recorder {
	e.T.Helper()
	r := &Recorder{e: e, lag: e.MeasureLag(), began: time.Now(), lastChange: time.Now()}
	follow(r, e.Client.CoreV1().Nodes(), e.Pool, newNode)
	follow(r, e.Client.CoreV1().Pods(e.Namespace), "", newPod)
	follow(r, e.Client.DiscoveryV1().EndpointSlices(e.Namespace), "", newEndpointSlice)
	follow(r, e.Client.PolicyV1().PodDisruptionBudgets(e.Namespace), "", newBudget)
	follow(r, e.Client.BatchV1().Jobs(e.Namespace), "", newJob)
	follow(r, e.Client.CoordinationV1().Leases(e.Namespace), "", newLease)
	e.T.Cleanup(func() {
		if e.T.Failed() {
			e.T.Logf("what the watch saw:\n%s", r.history().Timeline())
		}
	})
	return r
}

func follow[List runtime.Object, Item metav1.Object](
	r *Recorder, client harness.ListWatcher[List], selector string, reduce func(Item) Object,
) {
	r.e.T.Helper()
	first := func(item Item) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		reduce(item).apply(&r.initial, false)
		reduce(item).apply(&r.latest, false)
	}
	changed := func(item Item, deleted bool) { r.add(event{RevisionOf(item), time.Now(), reduce(item), deleted}) }
	r.catchUps = append(r.catchUps, harness.Follow(r.e, client, selector, first, changed))
}

// RevisionOf returns the revision at which an object was written.
func RevisionOf(object metav1.Object) Revision {
	revision, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64) // etcd's are numbers
	return Revision(revision)
}

func (r *Recorder) add(e event) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if e.object.apply(&r.latest, e.deleted) {
		r.events, r.lastChange = append(r.events, e), e.time
	}
}

// Note puts a line in the timeline, and returns the revision that the cluster is at.
func (r *Recorder) Note(text string) Revision {
	r.e.T.Helper()
	note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "note-"}}
	note, err := r.e.Client.CoreV1().ConfigMaps(r.e.Namespace).Create(r.e.T.Context(), note, metav1.CreateOptions{})
	r.e.Check(err)
	r.add(event{revision: RevisionOf(note), time: time.Now(), object: Note(text)})
	return RevisionOf(note)
}

// Begin records that a command is about to start. The caller fills in the Run, and calls End.
func (r *Recorder) Begin(args ...string) *Run {
	r.e.T.Helper()
	run := &Run{Args: args, Began: r.Note("kubectl ops " + strings.Join(args, " "))}
	r.runs = append(r.runs, run)
	return run
}

// End records that a command has exited.
func (r *Recorder) End(run *Run) {
	r.e.T.Helper()
	run.Ended = r.Note("exit " + strconv.Itoa(run.Code) + " of " + run.String())
}

// Held records a person's cordon.
func (r *Recorder) Held(hold Hold) { r.holds = append(r.holds, hold) }

// Uncordoned records that a person has opened a node.
func (r *Recorder) Uncordoned(uncordon Uncordon) { r.uncordons = append(r.uncordons, uncordon) }

// Stalled reports whether nothing has changed for longer than any wait that ends by itself.
func (r *Recorder) Stalled() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	patience := stallAfter
	for _, budget := range r.latest.Budgets {
		if budget.Disrupted > 0 {
			patience = stallAfter + disruptionTimeout
		}
	}
	return time.Since(r.lastChange) > patience
}

// Gone reports whether a node is gone, and nothing has changed for a while.
func (r *Recorder) Gone(node string, still time.Duration) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	_, exists := r.latest.Nodes[node]
	return !exists && time.Since(r.lastChange) > still
}

// Verify fails the test for each promise that has been broken so far.
func (r *Recorder) Verify(checks ...Check) {
	r.e.T.Helper()
	for _, problem := range r.Problems(checks...) {
		r.e.T.Error(problem)
	}
}

// Problems returns what Verify would fail the test for.
func (r *Recorder) Problems(checks ...Check) []string {
	r.e.T.Helper()
	for _, catchUp := range r.catchUps {
		catchUp()
	}
	return r.history().Problems(checks...)
}

func (r *Recorder) history() *History {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	h := &History{Moments: []Moment{{Time: r.began, State: r.initial}}, Runs: r.runs, Holds: r.holds, Uncordons: r.uncordons, Lag: r.lag()}
	slices.SortStableFunc(r.events, func(a, b event) int { return cmp.Compare(a.revision, b.revision) })
	for _, e := range r.events {
		h.Add(e.revision, e.time, e.object, e.deleted)
	}
	return h
}
