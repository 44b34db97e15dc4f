//go:build unix && !linux

package child

import "syscall"

func attributes(detached bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: detached} }
