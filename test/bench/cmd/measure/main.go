// Command measure runs a command and writes its wall time in nanoseconds and its
// peak memory in bytes to a file:
//
//	measure FILE COMMAND [ARG...]
//
// Linux starts a child's peak at its parent's size, so the parent must be this small.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: measure FILE COMMAND [ARG...]")
	}
	cmd := exec.Command(os.Args[2], os.Args[3:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	start := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		log.Fatal(err)
	}
	elapsed := time.Since(start)

	peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peak *= 1024
	}
	if err := os.WriteFile(os.Args[1], fmt.Appendln(nil, elapsed.Nanoseconds(), peak), 0o600); err != nil {
		log.Fatal(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}
