package main

import (
	"context"
	_ "embed"
	"os"
	"path/filepath"
)

//go:embed nodes.yaml
var nodes []byte

//go:embed shop.yaml
var shop []byte

// patch stands in for the user's own maintenance.
const patch = `#!/bin/sh
echo "installing updates"
sleep 3
`

const rollArgs = "ops roll -l pool=workers --max-unavailable=2 --delete-emptydir-data --expect-reboot=false -- ./patch.sh"

// fill waits for ready nodes before it adds the shop, so that the scheduler has all to choose from.
func fill(ctx context.Context, t *terminal) error {
	const create = "create --validate=false -f -"
	for _, command := range []struct {
		args  string
		stdin []byte
	}{
		{args: create, stdin: nodes},
		{args: "wait --timeout=5m nodes --all --for=condition=Ready"},
		{args: create, stdin: shop},
		{args: "wait --timeout=5m deployment/cache --for=condition=Available"},
		{args: "wait --timeout=5m pdb/web --for=jsonpath={.status.currentHealthy}=6"},
		{args: "wait --timeout=5m pdb/db --for=jsonpath={.status.currentHealthy}=3"},
		{args: "wait --timeout=5m pdb/checkout --for=jsonpath={.status.currentHealthy}=1"},
	} {
		if err := t.quietly(ctx, command.args, command.stdin); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(t.cluster.Dir, "patch.sh"), []byte(patch), 0o700)
}

// step is one kubectl command of the tour.
type step struct {
	caption, args string
	exit          int
}

func tour() []step {
	const refused = 3
	return []step{
		{caption: "The shop. Its pods take a second to start and a second to stop.", args: "get deployments,statefulsets,pdb"},
		{caption: "Could each node be drained? Nothing changes.", args: "ops plan --ignore-daemonsets", exit: refused},
		{
			caption: "Drain a node. Each pod leaves the moment its budget allows.",
			args:    "ops drain worker-1 --ignore-daemonsets --delete-emptydir-data --reason=kernel-upgrade --wait-for-ready --timeout=5m",
		},
		{caption: "Who cordoned what, and why?", args: "ops status"},
		{args: "ops uncordon worker-1"},
		{
			caption: "Patch the pool, two nodes at a time. checkout has one replica, so its replacement starts first.\n# The last lines say what the roll cost.",
			args:    rollArgs,
		},
		{
			caption: "Run one command with read-only rights, which end when it does.",
			args:    "ops tokens exec --clusterrole=view -- kubectl get deployments",
		},
		{
			caption: "Give a pipeline a kubeconfig whose token can be listed and revoked.",
			args:    "ops tokens create deployer --name=pipeline --ttl=8h -o kubeconfig --output-file=pipeline.kubeconfig",
		},
		{args: "--kubeconfig=pipeline.kubeconfig get deployments"},
		{caption: "Let a new node join.", args: "ops tokens create --type=bootstrap --ttl=15m -o join-command"},
		{caption: "A list never shows a secret.", args: "ops tokens list"},
		{caption: "Revoking waits until the server's cache has run out, about ten seconds.", args: "ops tokens revoke pipeline"},
		{args: "--kubeconfig=pipeline.kubeconfig get deployments", exit: 1},
	}
}
