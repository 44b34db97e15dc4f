// Command kubectl-ops is a kubectl plugin that drains nodes and manages tokens.
package main

import (
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // OIDC credentials
)

func main() {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	flush := relayStderr()
	ctx := cancelOnSignal()
	command, err := newRootCommand(streams).ExecuteContextC(ctx)
	flush()
	os.Exit(int(reportExit(ctx, streams.ErrOut, command, err)))
}
