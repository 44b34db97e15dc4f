// Package node holds the commands on nodes.
package node

import (
	"github.com/spf13/cobra"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
)

// Section holds the commands on nodes.
func Section() cli.Section {
	return cli.Section{Title: "Nodes", Commands: func(factory *cli.Factory) []*cobra.Command {
		return []*cobra.Command{drainCommand(factory), planCommand(factory), cordonCommand(factory), uncordonCommand(factory), rollCommand(factory), statusCommand(factory)}
	}}
}
