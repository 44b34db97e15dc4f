package child

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

func ownSession() *syscall.SysProcAttr { return nil }

// send ends the program and its children, since Windows has no signals to pass on. Ctrl-C is
// the exception: the console has sent that to all of them already.
func send(process *os.Process, _ bool, signal syscall.Signal) {
	// The ID of a process that has been waited for may be another's by now.
	if signal == syscall.SIGINT || process.WithHandle(func(uintptr) {}) != nil {
		return
	}
	_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(process.Pid)).Run()
	_ = process.Kill()
}

func stopGroupIfWeDie(*os.Process) (release func()) { return func() {} }

func removeIfWeDie(string) (release func()) { return func() {} }

func forwardedSignals() []os.Signal { return []os.Signal{os.Interrupt} }

// sentByTerminal is always true: the console sends Ctrl-C to all of its processes.
func sentByTerminal(os.Signal) bool { return true }
