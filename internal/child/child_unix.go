//go:build unix

package child

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

func send(process *os.Process, detached bool, signal syscall.Signal) {
	if detached {
		_ = syscall.Kill(-process.Pid, signal)
	} else {
		_ = process.Signal(signal)
	}
}

func forwardedSignals() []os.Signal {
	return []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2}
}

// sentByTerminal reports whether the signal is a key's, such as Ctrl-C, and so has reached the
// program already. Some programs take a second one for an order to stop without cleaning up.
func sentByTerminal(signal os.Signal) bool {
	if signal != syscall.SIGINT && signal != syscall.SIGQUIT {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	foreground, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground == syscall.Getpgrp()
}

// stopGroupIfWeDie has the process group stopped. The kernel can signal only our own child.
func stopGroupIfWeDie(leader *os.Process) (release func()) {
	const script = `kill -s TERM -- "-$1" && sleep "$2" && kill -s KILL -- "-$1"`
	return ifWeDie(script, strconv.Itoa(leader.Pid), strconv.Itoa(int(stopTime.Seconds())))
}

func removeIfWeDie(folder string) (release func()) { return ifWeDie(`rm -rf -- "$1"`, folder) }

// ifWeDie runs a script if this process dies before it calls release, as after kill -9. A shell
// waits for that: its stdin ends when we do.
func ifWeDie(script string, args ...string) (release func()) {
	shell := exec.Command("/bin/sh", append([]string{"-c", "read line; " + script, "sh"}, args...)...)
	// In a session of its own, it is spared by whatever kills our process group.
	shell.SysProcAttr = ownSession()
	if _, err := shell.StdinPipe(); err != nil || shell.Start() != nil {
		return func() {} // an image without a shell
	}
	return func() {
		_ = shell.Process.Kill()
		_ = shell.Wait()
	}
}
