//go:build unix

package child

import (
	"os"
	"syscall"
)

func send(process *os.Process, detached bool, signal syscall.Signal) {
	if detached {
		_ = syscall.Kill(-process.Pid, signal)
	} else {
		_ = process.Signal(signal)
	}
}
