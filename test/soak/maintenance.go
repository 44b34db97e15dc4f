package soak

import (
	"context"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// Maintenance is what COMMAND does to a node.
type Maintenance string

// The kinds of COMMAND. All but RebootAndWait may exit before anything shows.
const (
	Reboot        Maintenance = "reboot"
	RebootAndWait Maintenance = "reboot and wait"
	// Register is a reboot during which the Node is deleted.
	Register Maintenance = "reboot and register again"
	// Replace asks a cloud for another machine, and Reimage has that take over the Node.
	Replace Maintenance = "replace"
	Reimage Maintenance = "reimage"
	Delete  Maintenance = "delete for good"
	Nothing Maintenance = "nothing"
)

// flag is how an operator announces it.
func (m Maintenance) flag() string {
	switch m {
	case Reboot, Register:
		return "--expect-reboot"
	case Replace, Reimage:
		return "--expect-replacement"
	default:
		return "--expect-reboot=false"
	}
}

// startCommand starts the stand-in for COMMAND.
func (c *cluster) startCommand() {
	s, odd := c.scenario, c.anyWorker()
	usualWork, oddWork := c.work(s.Maintenance), c.work(s.Odd)
	waits := s.Maintenance == RebootAndWait || s.Maintenance == Nothing || s.Maintenance == Replace && c.dice.oneIn(4)
	c.command = standin.StartProgram(c.Env, waits, standin.Once(func(ctx context.Context, e *harness.Env, node string) error {
		if s.Odd != "" && node == odd {
			return oddWork(ctx, e, node)
		}
		return usualWork(ctx, e, node)
	}))
	if s.Odd == Delete {
		c.doomed = odd
	}
	if s.Maintenance == Reboot && s.Odd == "" && c.dice.oneIn(3) {
		c.command.Exit = 255
	}
}

func (c *cluster) work(m Maintenance) standin.Work {
	const step = 400 * time.Millisecond
	d := c.dice
	delay := d.upTo(step)
	if c.scenario.Bare {
		// This is long enough for a roll that takes no notice to be on to its next node.
		delay = time.Second + d.upTo(2*time.Second)
	}
	switch m {
	case Nothing:
		return standin.Patch
	case Replace, Delete:
		return standin.Cloud{DeleteIn: delay, JoinIn: d.upTo(2*delay + step), NoReplacement: m == Delete}.Do
	default:
		return standin.Reboot{
			DownIn: delay, QuietFor: step/2 + d.upTo(delay), UpIn: pick(d, 0, 0, step), PostsIn: d.upTo(step),
			StaleFor: pick(d, 0, step), PodsIn: d.upTo(step), Registers: m == Register, NewMachine: m == Reimage,
		}.Do
	}
}
