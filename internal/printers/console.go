package printers

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Once a signal or the deadline has come, a reader gets flushTime for all that is queued,
	// and then tailTime for the last tailSize bytes, which hold the error.
	flushTime = 500 * time.Millisecond
	tailTime  = 1500 * time.Millisecond
	tailSize  = 16 << 10
	// lastLineTime is for the error that follows a wait that was given up.
	lastLineTime = 200 * time.Millisecond
)

// Console queues all output, so that neither work nor its undoing waits for a reader. Its
// methods may be called from any goroutine.
type Console struct {
	// Terminal is nil unless stderr is a terminal that can redraw its lines.
	Terminal           *Terminal
	stdout, stderr     *stream
	outQueue, errQueue *writeQueue
	// stopped ends when readers are no longer waited for without a limit.
	stopped context.Context
	stop    context.CancelCauseFunc
	gaveUp  atomic.Bool

	lock       sync.Mutex
	timestamps bool
	// midLine is set while the last write to stderr lacks its newline.
	midLine   bool
	lastWrite time.Time
	// aborting is what Abort calls.
	aborting []func()
}

// NewConsole returns a console on the streams. Flush it before the process exits.
func NewConsole(stdout, stderr io.Writer) *Console {
	c := &Console{
		Terminal: TerminalOf(stderr),
		stdout:   &stream{file: stdout},
		stderr:   &stream{file: stderr, lossy: true},
		outQueue: &writeQueue{},
		errQueue: &writeQueue{terminal: stderr},
	}
	// One queue keeps the order of streams that lead to one pipe, file or terminal.
	if stdout == stderr || os.SameFile(stat(stdout), stat(stderr)) {
		c.outQueue = c.errQueue
	}
	c.stopped, c.stop = context.WithCancelCause(context.Background())
	return c
}

func stat(w io.Writer) (info os.FileInfo) {
	if file, ok := w.(*os.File); ok {
		info, _ = file.Stat()
	}
	return info
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(text []byte) (int, error) { return f(text) }

// Stdout is for a command's result. A write waits for the reader, and returns its error.
func (c *Console) Stdout() io.Writer {
	return writerFunc(func(text []byte) (int, error) {
		written := make(chan error, 1)
		c.pushStdout(text, written)
		err, ok := await(c, written)
		if !ok {
			err = c.unreadError()
		}
		if err != nil {
			return 0, err
		}
		return len(text), nil
	})
}

// Results is stdout for the lines that are printed during the work. A write never waits or
// fails. None is dropped: there are only a few for each pod.
func (c *Console) Results() io.Writer {
	return writerFunc(func(text []byte) (int, error) {
		c.pushStdout(text, nil)
		return len(text), nil
	})
}

func (c *Console) pushStdout(text []byte, written chan<- error) {
	if c.outQueue == c.errQueue {
		text = c.Terminal.colorSeverities(text)
		c.lock.Lock()
		c.lastWrite = time.Now()
		c.lock.Unlock()
	} else {
		// The reader may be tee, which would print over the footer.
		c.SetFooter(nil)
	}
	c.outQueue.push(entry{c.stdout, bytes.Clone(text), written})
}

// Stderr is for messages. A write never waits or fails. If the reader falls far behind, the oldest
// lines are dropped, and a warning takes their place.
func (c *Console) Stderr() io.Writer {
	return writerFunc(func(text []byte) (int, error) {
		for line := range bytes.Lines(c.Terminal.colorSeverities(text)) {
			c.errQueue.push(entry{stream: c.stderr, text: c.stamp(line)})
		}
		return len(text), nil
	})
}

// ProgramOutput is Stderr for what other programs write. So that a burst of it stays whole, a write
// may wait a moment for the reader.
func (c *Console) ProgramOutput() io.Writer {
	return writerFunc(func(text []byte) (int, error) {
		c.errQueue.catchUp()
		return c.Stderr().Write(text)
	})
}

func (c *Console) stamp(line []byte) []byte {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.lastWrite = time.Now()
	var stamped []byte
	if c.timestamps && !c.midLine {
		stamped = append(c.lastWrite.UTC().AppendFormat(nil, time.RFC3339), ' ')
	}
	c.midLine = !bytes.HasSuffix(line, []byte("\n"))
	return append(stamped, line...)
}

// SetTimestamps decides whether stderr's lines start with the time.
func (c *Console) SetTimestamps(on bool) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.timestamps, c.lastWrite = on, time.Now()
}

// SilentFor is the time since the last line that a reader of stderr got.
func (c *Console) SilentFor() time.Duration {
	c.lock.Lock()
	defer c.lock.Unlock()
	return time.Since(c.lastWrite)
}

// SetFooter replaces the lines that stay below all output on a terminal.
func (c *Console) SetFooter(lines []string) {
	if c.Terminal != nil {
		c.errQueue.setFooter(c.Terminal.drawFooter(lines))
	}
}

// Queue puts a queue in front of a file, which may be a pipe that nobody reads. flush reports whether
// all was written before the console gave up waiting for its readers.
func (c *Console) Queue(write func([]byte) (int, error)) (push func([]byte), flush func() bool) {
	queue, file := &writeQueue{}, &stream{file: writerFunc(write)}
	push = func(text []byte) { queue.push(entry{stream: file, text: text}) }
	return push, func() bool {
		_, ok := await(c, queue.flushed())
		return ok
	}
}

// StopWaiting limits every wait for a reader, present or future, to two seconds. The cause is a
// signal or the deadline.
func (c *Console) StopWaiting(cause error) { c.stop(cause) }

// OnAbort adds a function for Abort to call.
func (c *Console) OnAbort(call func()) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.aborting = append(c.aborting, call)
}

// Abort takes a moment to end the output properly, for a process that exits in mid-work.
func (c *Console) Abort(cause error) {
	c.StopWaiting(cause)
	c.gaveUp.Store(true)
	c.lock.Lock()
	calls := c.aborting
	c.lock.Unlock()
	for _, call := range calls {
		call()
	}
	c.SetFooter(nil)
	_ = c.Flush()
}

// Flush waits until all output is written. It fails if it had to give up on some of stdout.
func (c *Console) Flush() error {
	flushed := make(chan struct{})
	go func() {
		<-c.outQueue.flushed()
		<-c.errQueue.flushed()
		close(flushed)
	}()
	if _, ok := await(c, flushed); !ok && c.outQueue.holds(c.stdout) {
		return c.unreadError()
	}
	return nil
}

func (c *Console) unreadError() error {
	return fmt.Errorf("%w, while stdout was not being read", context.Cause(c.stopped))
}

// await receives from the channel, unless the console gives up waiting for its readers.
func await[T any](c *Console, result <-chan T) (value T, ok bool) {
	select {
	case value = <-result:
		return value, true
	case <-c.stopped.Done():
	}
	waits := []time.Duration{flushTime, tailTime}
	if c.gaveUp.Load() {
		waits = []time.Duration{lastLineTime}
	}
	for _, wait := range waits {
		select {
		case value = <-result:
			return value, true
		case <-time.After(wait):
			c.errQueue.keepTail(tailSize)
		}
	}
	c.gaveUp.Store(true)
	return value, false
}
