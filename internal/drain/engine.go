package drain

import (
	"context"
	"sync"
	"time"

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

// Engine empties any number of nodes at once in one loop, which watches, answers and timers
// wake. All of its state belongs to that loop; other goroutines post changes to it.
type Engine struct {
	drainer *Drainer
	changes chan func()
	stopped <-chan struct{}
	// Deletes have slots of their own, so that evictions which hang in a webhook cannot delay them.
	writes, deletes chan struct{}
	// Stop ends the loop and its watches. No task may be in progress.
	Stop context.CancelFunc

	state *step.State
	live  *observe.Live
	tasks map[string]*runningTask
}

// runningTask is a task as the loop sees it.
type runningTask struct {
	// perform makes one request for the task, under the task's context.
	perform  func(step.Action) step.Result
	requests sync.WaitGroup
	ended    chan step.Ending
}

// StartEngine starts the loop, which outlives ctx so that it can report on unfinished tasks.
func (d *Drainer) StartEngine(ctx context.Context) *Engine {
	loopCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	e := &Engine{
		drainer: d,
		changes: make(chan func(), changeBacklog),
		stopped: loopCtx.Done(),
		writes:  make(chan struct{}, concurrentWrites),
		deletes: make(chan struct{}, concurrentWrites),
		Stop:    stop,
		state:   step.New(d.Options),
		tasks:   map[string]*runningTask{},
	}
	e.live = d.Reader.Live(e.post)
	go e.loop(loopCtx)
	return e
}

// RunTask carries out a task, starting from an observation that includes its node. If the task
// ends early, the surges on the node are completed or undone.
func (e *Engine) RunTask(ctx context.Context, task step.Task, seed observe.Observation) step.Ending {
	undo, release := kube.WithGrace(ctx, kube.UndoTime)
	defer release()
	taskCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	task.Deadline, _ = ctx.Deadline()
	running := &runningTask{
		ended:   make(chan step.Ending, 1),
		perform: func(action step.Action) step.Result { return e.perform(taskCtx, action) },
	}
	e.post(func() {
		e.tasks[task.Node] = running
		if task.OnlyWait {
			e.live.Merge(seed)
		} else {
			e.live.AddNode(taskCtx, task.Node, seed)
		}
		e.state.Begin(task, time.Now())
	})

	var ending step.Ending
	select {
	case ending = <-running.ended:
	case <-ctx.Done():
		e.post(func() { e.end(task.Node, FailureOutcome(ctx), context.Cause(ctx).Error()) })
		ending = <-running.ended
	}
	cancel()
	running.requests.Wait()
	if ending.Failure != nil {
		ending.Report.Message += e.drainer.DescribeWait(ending.Failure)
	}
	if ending.Surged && ending.Report.Outcome != report.Gone {
		e.drainer.finishTaskSurges(undo, &ending)
	}
	if !task.OnlyWait {
		e.announce(ending.Report)
	}
	return ending
}

func (e *Engine) announce(result report.NodeReport) {
	kind := report.NodeStopped
	switch result.Outcome {
	case report.Drained:
		kind = report.NodeDrained
	case report.Gone:
		kind = report.NodeGone
	default:
	}
	e.drainer.Listen(report.Event{Kind: kind, Node: result.Name, Report: result})
}

// EndAll ends every task in progress.
func (e *Engine) EndAll(outcome report.Outcome, message string) {
	e.post(func() { e.endAll(outcome, message) })
}

func (e *Engine) post(change func()) {
	select {
	case e.changes <- change:
	case <-e.stopped:
	}
}

func (e *Engine) loop(ctx context.Context) {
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

func (e *Engine) step(ctx context.Context) time.Time {
	if err := e.live.Err(); err != nil {
		e.endAll(report.Failed, err.Error())
	}
	if len(e.tasks) == 0 {
		e.live.Watch(ctx, cluster.WatchRequests{})
		return time.Time{}
	}
	decision := e.state.Step(e.live.Snapshot(), time.Now())
	e.live.Watch(ctx, decision.WatchRequests)
	for _, event := range decision.Events {
		e.drainer.Listen(event)
	}
	for _, action := range decision.Actions {
		running := e.tasks[action.Node]
		running.requests.Go(func() {
			result := running.perform(action)
			e.post(func() { e.state.Record(result, time.Now()) })
		})
	}
	for _, ending := range decision.Endings {
		e.deliver(ending)
	}
	return decision.Wake
}

func (e *Engine) perform(ctx context.Context, action step.Action) step.Result {
	slots := e.writes
	if action.Verb == step.Delete {
		slots = e.deletes
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		// A read that the deadline has cut short must not fail the node before it times out.
		if result := e.drainer.perform(ctx, action, kube.DryRunNone); ctx.Err() == nil || action.Verb != step.Confirm {
			return result
		}
	case <-ctx.Done():
	}
	return step.Result{Action: action, Answer: step.Outdated}
}

func (e *Engine) endAll(outcome report.Outcome, message string) {
	for node := range e.tasks {
		e.end(node, outcome, message)
	}
}

func (e *Engine) end(node string, outcome report.Outcome, message string) {
	if ending, ok := e.state.End(node, outcome, message, time.Now()); ok {
		e.deliver(ending)
	}
}

func (e *Engine) deliver(ending step.Ending) {
	node := ending.Report.Name
	e.tasks[node].ended <- ending
	delete(e.tasks, node)
	e.live.RemoveNode(node)
}
