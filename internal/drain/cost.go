package drain

import "github.com/kubectl-ops/kubectl-ops/internal/report"

// Workloads says what the operation has cost the workloads whose pods it evicted. It is nil unless
// the operation waits for readiness, since it has then watched none. Call it before Close.
func (o *Operation) Workloads() []report.WorkloadCost {
	if !o.drainer.Options.Wait.Ready || o.settings.DryRun.Active() {
		return nil
	}
	return o.engine.costs()
}

func (e *Engine) costs() []report.WorkloadCost {
	result := make(chan []report.WorkloadCost, 1)
	e.post(func() { result <- e.live.Costs(e.state.Evictions()) })
	select {
	case costs := <-result:
		return costs
	case <-e.stopped:
		return nil
	}
}
