package bench

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// reload has the programs read from disk again, by running each once. Most of their resident
// memory is their own mapped file, and how much of it gets mapped depends on how it entered the
// page cache: one that the linker has just written counts some 20 MiB more.
func reload(e *harness.Env, programs ...string) {
	for _, program := range programs {
		file, err := os.Open(program)
		e.Check(err)
		e.Check(file.Sync())
		e.Check(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		e.Check(file.Close())
		e.Run(program, "--help")
	}
}
