package child

import "syscall"

// attributes has a detached program told of our death, since a kill of our process group misses it.
func attributes(detached bool) *syscall.SysProcAttr {
	if !detached {
		return nil
	}
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}
