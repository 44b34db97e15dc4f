//go:build !linux

package bench

import "github.com/kubectl-ops/kubectl-ops/test/harness"

// reload evens out the page cache, which only Linux allows.
func reload(*harness.Env, ...string) {}
