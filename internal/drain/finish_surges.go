package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// budgetLag is how long a budget gets to count a replacement that has just become ready.
	budgetLag     = time.Second
	budgetRecheck = 100 * time.Millisecond
)

// finishedSurge is how one surge was ended. With err set, the pod still carries its mark.
type finishedSurge struct {
	pod     *cluster.Pod
	evicted bool
	err     error
}

// finishSurges ends every surge on a node without waiting for a replacement: by an eviction where
// one is available, and else by a restore. It goes by the marks alone, whoever left them.
func (d *Drainer) finishSurges(ctx context.Context, node string, dryRun kube.DryRun) ([]finishedSurge, error) {
	snapshot, surged, err := d.Surges(ctx, node)
	if err != nil {
		return nil, err
	}
	var lock sync.Mutex
	var finished []finishedSurge
	var group errgroup.Group
	group.SetLimit(concurrentWrites)
	for _, pod := range surged {
		group.Go(func() error {
			surge := d.finishSurge(ctx, snapshot, pod, dryRun)
			lock.Lock()
			defer lock.Unlock()
			finished = append(finished, surge)
			return nil
		})
	}
	return finished, group.Wait()
}

func (d *Drainer) finishSurge(ctx context.Context, snapshot *cluster.Snapshot, pod *cluster.Pod, dryRun kube.DryRun) finishedSurge {
	if pod.MarkErr != nil {
		return finishedSurge{pod: pod, err: pod.MarkErr}
	}
	status := step.SurgeStatusOf(snapshot, pod, d.Client.Now())
	selected := d.Options.PodSelector == nil || d.Options.PodSelector.Matches(pod.Labels)
	if status.Replacement != nil && selected && d.evictSurged(ctx, pod, status.Replacement, dryRun) {
		d.Listen(report.PodEvent(report.PodEvicting, pod))
		return finishedSurge{pod: pod, evicted: true}
	}
	if status.RestoreErr != nil {
		return finishedSurge{pod: pod, err: status.RestoreErr}
	}
	err := d.restore(ctx, pod, dryRun)
	if _, gone := errors.AsType[preconditionFailedError](err); gone {
		return finishedSurge{pod: pod, evicted: true}
	}
	if err == nil {
		d.Listen(report.PodEvent(report.PodRestored, pod))
	}
	return finishedSurge{pod: pod, err: err}
}

func (d *Drainer) evictSurged(ctx context.Context, pod, replacement *cluster.Pod, dryRun kube.DryRun) bool {
	if dryRun == kube.DryRunClient {
		return true
	}
	for giveUp := time.Now().Add(budgetLag); ; {
		answer := d.perform(ctx, step.Action{Verb: step.Evict, Pod: pod, Replacement: replacement, RequireOpen: true}, dryRun).Answer
		retriable := answer == step.OverBudget || answer == step.Unanswered
		if !retriable || time.Now().After(giveUp) || kube.Sleep(ctx, budgetRecheck) != nil {
			return answer == step.Accepted || answer == step.NamespaceTerminating
		}
	}
}

// finishTaskSurges finishes a task's surges, and writes the result into its report.
func (d *Drainer) finishTaskSurges(ctx context.Context, ending *step.Ending) {
	node := &ending.Report
	finished, err := d.finishSurges(ctx, node.Name, kube.DryRunNone)
	if err != nil {
		d.Warn(node.Name, "could not undo the surges on node %s: %v; run: kubectl ops uncordon %s", node.Name, err, node.Name)
	}
	for _, surge := range finished {
		i := slices.IndexFunc(node.Pods, func(pod report.PodReport) bool { return pod.UID == surge.pod.UID })
		switch {
		case surge.err != nil:
			finding := surge.leftoverFinding()
			ending.Findings = append(ending.Findings, finding)
			d.Listen(report.Event{Kind: report.FindingsAdded, Findings: report.Findings{finding}})
		case surge.evicted && i >= 0:
			node.Pods[i].Outcome, node.Pods[i].Wait = report.PodUnconfirmed, report.NewWait(report.WaitTermination)
		}
	}
}

func (s finishedSurge) leftoverFinding() report.Finding {
	message := fmt.Sprintf("%s was left serving outside its ReplicaSet: %v", s.pod.Ref(), s.err)
	again := report.Do("once its Deployment has a ready replacement, drain the node again")
	return report.NewFinding(report.LeftoverSurge, message, again, plan.UndoSurge(s.pod)).OnPod(s.pod, cluster.Ref{})
}
