package report

import "github.com/kubectl-ops/kubectl-ops/internal/cluster"

// Input describes the files that a plan was made from.
type Input struct {
	Nodes int `json:"nodes"`
	Pods  int `json:"pods"`
	// Workloads counts those that had no pods, and were judged at full strength.
	Workloads  int      `json:"workloads"`
	Namespaces []string `json:"namespaces"`
	// Missing lists the resources of which there were none, so that the plan took the cluster to have none.
	Missing []string `json:"missing"`
	// Skipped are the files in a directory that hold no Kubernetes objects.
	Skipped []string `json:"skipped,omitempty"`
	// Webhooks has, for each webhook, the workloads at full strength for whose evictions it is called.
	Webhooks map[string][]cluster.Ref `json:"webhooks,omitempty"`
	// UnusedBudgets select no pod in the input.
	UnusedBudgets []cluster.Ref `json:"unusedBudgets,omitempty"`
	// Replaced objects came twice, with a difference. The later one counts.
	Replaced []cluster.Ref `json:"replaced,omitempty"`
	// WithoutNamespace counts the objects that were put in "default", if others name another namespace.
	WithoutNamespace int `json:"withoutNamespace,omitempty"`
}
