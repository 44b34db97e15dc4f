//go:build !linux

package child

import (
	"os"
	"syscall"
)

func signalOurDeath(*syscall.SysProcAttr) {}

// WriteSecret writes a file that only the user can read.
func (f *Folder) WriteSecret(path string, content []byte) error {
	return os.WriteFile(path, content, 0o600)
}
