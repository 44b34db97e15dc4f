package child

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// signalOurDeath is for a program that a kill of our process group would miss.
func signalOurDeath(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGTERM }

// WriteSecret keeps the content in this process's memory, so that it is never on disk. The path is a link to that.
func (f *Folder) WriteSecret(path string, content []byte) error {
	descriptor, err := unix.MemfdCreate("secret", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	secret := os.NewFile(uintptr(descriptor), path)
	f.secrets = append(f.secrets, secret)
	if _, err := secret.Write(content); err != nil {
		return err
	}
	return os.Symlink(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), descriptor), path)
}
