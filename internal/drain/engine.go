package drain

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// concurrentWrites takes the place of a rate limit. With half as many, evictions queue behind the
	// work that they set off; with over a hundred, they no longer fit in one connection.
	concurrentWrites = 72
	// changeBacklog is how many changes can gather between steps, to be taken in as one.
	changeBacklog = 1024
	// A step costs as much for one change as for a hundred. Sleeping for a multiple of its time
	// lets them gather, and keeps a busy loop to a small share of a core.
	sleepFactor  = 15
	longestSleep = 25 * time.Millisecond
)

// engine empties any number of nodes at once in one loop, which watches, answers and timers
// wake. All of its state belongs to that loop; other goroutines post changes to it.
type engine struct {
	*Operation
	changes chan func()
	stop    context.CancelFunc
	stopped <-chan struct{}
	// Deletes have slots of their own, so that evictions which hang in a webhook cannot delay them.
	writes, deletes *semaphore.Weighted

	state *step.State
	live  *observe.Live
	tasks map[string]*runningTask
}

// runningTask is a task as the loop sees it.
type runningTask struct {
	// start begins a request for the task, under the task's context.
	start func(step.Action)
	ended chan step.Ending
}

// startEngine starts the loop, which outlives ctx so that it can report on unfinished tasks.
func startEngine(ctx context.Context, o *Operation) *engine {
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	e := &engine{
		Operation: o,
		changes:   make(chan func(), changeBacklog),
		stop:      stop,
		stopped:   ctx.Done(),
		writes:    semaphore.NewWeighted(concurrentWrites),
		deletes:   semaphore.NewWeighted(concurrentWrites),
		state:     step.New(o.Options),
		tasks:     map[string]*runningTask{},
	}
	e.live = o.Reader.Live(e.post)
	go e.loop(ctx)
	return e
}

// run carries out a task, starting from an observation that includes its node. If the task
// ends early, the surges on the node are completed or undone.
func (e *engine) run(ctx context.Context, task step.Task, seed observe.Observation) NodeResult {
	undoCtx, cancelUndo := kube.WithGrace(ctx, kube.UndoTime)
	defer cancelUndo()
	taskCtx, cancel := context.WithCancel(ctx)
	task.Deadline, _ = ctx.Deadline()
	var requests sync.WaitGroup
	start := func(action step.Action) {
		requests.Go(func() {
			result := e.request(taskCtx, action)
			e.post(func() { e.state.Record(result, time.Now()) })
		})
	}
	ended := make(chan step.Ending, 1)
	e.post(func() {
		e.tasks[task.Node] = &runningTask{start, ended}
		if task.OnlyWait {
			e.live.Merge(seed)
		} else {
			e.live.AddNode(taskCtx, task.Node, seed)
		}
		e.state.Begin(task, time.Now())
	})

	var ending step.Ending
	select {
	case ending = <-ended:
	case <-ctx.Done():
		e.post(func() { e.end(task.Node, FailureOutcome(ctx), context.Cause(ctx).Error()) })
		ending = <-ended
	}
	cancel()
	requests.Wait()
	if ending.Surged && ending.Report.Outcome != report.Gone {
		left, err := e.finishSurges(undoCtx, &ending.Report)
		if err != nil {
			e.Warn(task.Node, "could not undo the surges on node %s: %v; run: kubectl ops uncordon %[1]s",
				task.Node, err)
		}
		// One by one, since a list is cut short, and each has its own command to run.
		for _, finding := range left {
			e.Listen.AnnounceFindings(finding)
		}
		ending.Findings = append(ending.Findings, left...)
	}
	return NodeResult(ending)
}

func (e *engine) post(change func()) {
	select {
	case e.changes <- change:
	case <-e.stopped:
	}
}

func (e *engine) loop(ctx context.Context) {
	var timer <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer:
		case change := <-e.changes:
			change()
		}
		for range len(e.changes) {
			(<-e.changes)()
		}
		started := time.Now()
		timer = nil
		if wake := e.step(ctx); !wake.IsZero() {
			timer = time.After(time.Until(wake))
		}
		time.Sleep(min(sleepFactor*time.Since(started), longestSleep))
	}
}

func (e *engine) step(ctx context.Context) time.Time {
	if err := e.live.Err; err != nil {
		e.endAll(report.Failed, err.Error())
	}
	if len(e.tasks) == 0 {
		e.live.Watch(ctx, cluster.WatchRequests{})
		return time.Time{}
	}
	decision := e.state.Step(e.live.Snapshot(), time.Now())
	e.live.Watch(ctx, decision.WatchRequests)
	for _, event := range decision.Events {
		e.Listen(event)
	}
	for _, action := range decision.Actions {
		e.tasks[action.Node].start(action)
	}
	for _, ending := range decision.Endings {
		e.deliver(ending)
	}
	return decision.Wake
}

// request performs an action once a slot is free.
func (e *engine) request(ctx context.Context, action step.Action) step.Result {
	slots := e.writes
	if action.Verb == step.Delete {
		slots = e.deletes
	}
	if slots.Acquire(ctx, 1) == nil {
		defer slots.Release(1)
		// A read that the deadline has cut short must not fail the node before it times out.
		if result := e.perform(ctx, action); ctx.Err() == nil || action.Verb != step.Confirm {
			return result
		}
	}
	return step.Result{Action: action, Answer: step.Outdated}
}

func (e *engine) endAll(outcome report.Outcome, message string) {
	for node := range e.tasks {
		e.end(node, outcome, message)
	}
}

func (e *engine) end(node string, outcome report.Outcome, message string) {
	if e.tasks[node] != nil {
		e.deliver(e.state.End(node, outcome, message, time.Now()))
	}
}

func (e *engine) deliver(ending step.Ending) {
	node := ending.Report.Name
	e.tasks[node].ended <- ending
	delete(e.tasks, node)
	e.live.RemoveNode(node)
}
