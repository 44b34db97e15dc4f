// Command provision installs the named programs if need be, and prints their paths.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/kubectl-ops/kubectl-ops/test/provision"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) error {
	provisioner, err := provision.FromEnvironment()
	if err != nil {
		return err
	}
	for _, name := range names {
		path, err := provisioner.Program(ctx, name)
		if err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
