//go:build unix

package child

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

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
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := shell.StdinPipe(); err != nil || shell.Start() != nil {
		return func() {} // an image without a shell
	}
	return func() {
		_ = shell.Process.Kill()
		_ = shell.Wait()
	}
}
