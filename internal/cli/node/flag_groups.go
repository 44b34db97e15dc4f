package node

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
)

// groupFlags arranges the help of a command on nodes. A flag is in the same group in all of them.
func groupFlags(command *cobra.Command) {
	cli.GroupFlags(command, "Node Selection", "selector", "all", "exclude", "if", "ignore-not-found")
	cli.GroupFlags(command, "Plan", "each", "only-namespace", "required", "filename", "save")
	cli.GroupFlags(command, "Pace", "max-unavailable", "parallel", "max-failures", "stop-after", "avoid-waiting-nodes",
		"run-id", "lease")
	cli.GroupFlags(command, "Node Health", "on-node", "on-node-image", "gate", "expect-reboot", "expect-replacement",
		"wait-for-daemons", "verify", "soak")
	cli.GroupFlags(command, "Eviction", "ignore-daemonsets", "delete-emptydir-data", "force", "pod-selector", "evict-last",
		"grace-period", "skip-wait-for-delete-timeout", "disable-eviction", "delete-after")
	cli.GroupFlags(command, "Availability", "zero-downtime", "wait-for-ready", "wait-for-volumes", "wait-for-jobs", "wait-for-pods",
		"wait-for-do-not-disrupt", "expect-scale-up", "leave-load-balancers")
	cli.GroupFlags(command, "Safety", "dry-run", "fail-on", "accept", "timeout", "node-timeout", "uncordon-on-failure")
	cli.GroupFlags(command, "Reporting", "reason", "output", "no-headers", "events")
}
