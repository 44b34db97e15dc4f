//go:build unix

package secretfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

func copyReaders(next *os.File, old fs.FileInfo) error {
	owner := old.Sys().(*syscall.Stat_t)
	if err := next.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
		return fmt.Errorf("its owner and group cannot be kept: %v", errors.Unwrap(err))
	}
	// 0644 with the writer's own group is a mere default, and says nothing of who reads the file.
	if old.Mode()&0o040 != 0 && (old.Mode()&0o004 == 0 || int(owner.Gid) != os.Getegid()) {
		return next.Chmod(0o640)
	}
	return nil
}

// lock holds other runs off until the folder is closed. They need it only for a moment, so whoever
// keeps it for a second is another program, such as flock(1) around this one.
func lock(folder *os.File) {
	for range 100 {
		if !errors.Is(syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}
