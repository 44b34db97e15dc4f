package printers

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// reader is the far end of a pipe, which takes so many bytes a second, or else none.
type reader struct {
	bytesPerSecond int
	closed         chan struct{}

	lock sync.Mutex
	text strings.Builder
}

const fast = 1 << 30

func newReader(t *testing.T, bytesPerSecond int) *reader {
	r := &reader{bytesPerSecond: bytesPerSecond, closed: make(chan struct{})}
	t.Cleanup(func() { close(r.closed) })
	return r
}

func (r *reader) Write(text []byte) (int, error) {
	var read <-chan time.Time
	if r.bytesPerSecond > 0 {
		read = time.After(time.Duration(len(text)) * time.Second / time.Duration(r.bytesPerSecond))
	}
	select {
	case <-r.closed:
		return 0, io.ErrClosedPipe
	case <-read:
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.text.Write(text)
}

func (r *reader) String() string {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.text.String()
}

// flood writes three times as much as a queue holds, and returns the number of lines.
func flood(w io.Writer) int {
	line := []byte(strings.Repeat("x", 1023) + "\n")
	lines := 3 * queueLimit / len(line)
	for range lines {
		_, _ = w.Write(line)
	}
	Line(w, "the last words")
	return lines + 1
}

func TestFullStdoutHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stderr := newReader(t, fast)
		console := NewConsole(newReader(t, 0), stderr)
		started := time.Now()
		flood(console.Results())
		Line(console.Stderr(), "still here")
		if time.Since(started) > 0 {
			t.Errorf("writing took %s", time.Since(started))
		}
		cause := errors.New("interrupted")
		time.AfterFunc(time.Hour, func() { console.StopWaiting(cause) })
		_, writeErr := io.WriteString(console.Stdout(), "a token")
		flushErr := console.Flush()
		if late := time.Since(started) - time.Hour; !errors.Is(writeErr, cause) || !errors.Is(flushErr, cause) || late < 0 || late > 3*time.Second {
			t.Errorf("%s after the signal: %v and %v", late, writeErr, flushErr)
		}
		if stderr.String() != "still here\n" {
			t.Errorf("stderr has %q", stderr)
		}
	})
}

func TestFullStderrHoldsUpNoMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		console := NewConsole(io.Discard, newReader(t, 0))
		started := time.Now()
		flood(console.Stderr())
		if time.Since(started) > 0 {
			t.Errorf("writing took %s", time.Since(started))
		}
	})
}

func TestSlowStderrLosesOnlyItsOldestLines(t *testing.T) {
	for _, interrupted := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			pipe := newReader(t, 20_000)
			console := NewConsole(pipe, pipe)
			started := time.Now()
			Line(console.Stderr(), "first")
			Line(console.Results(), "a result")
			written := flood(console.ProgramOutput())
			if time.Since(started) > time.Second {
				t.Errorf("writing took %s", time.Since(started))
			}
			if interrupted {
				console.StopWaiting(errors.New("interrupted"))
			}
			must(t, console.Flush())

			text := pipe.String()
			accounted := strings.Count(text, "x\n") + 1
			for _, warning := range regexp.MustCompile(`Warning: (\d+) lines`).FindAllStringSubmatch(text, -1) {
				var dropped int
				_, _ = fmt.Sscan(warning[1], &dropped)
				accounted += dropped
			}
			if !strings.HasPrefix(text, "first\na result\n") || !strings.HasSuffix(text, "x\nthe last words\n") || len(text) > queueLimit || accounted != written {
				t.Errorf("got %d bytes, accounting for %d of %d lines: %.40q...%q", len(text), accounted, written, text, text[max(0, len(text)-40):])
			}
		})
	}
}

func TestFastStderrLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stderr := newReader(t, 10<<20)
		console := NewConsole(io.Discard, stderr)
		written := flood(console.ProgramOutput())
		must(t, console.Flush())
		if got := strings.Count(stderr.String(), "\n"); got != written {
			t.Errorf("got %d of %d lines", got, written)
		}
	})
}

func TestStdoutReturnsTheReadersError(t *testing.T) {
	closed, pipe := io.Pipe()
	_ = closed.Close()
	if _, err := io.WriteString(NewConsole(pipe, io.Discard).Stdout(), "a token"); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func terminalOfSize(columns, rows int) *Terminal {
	return &Terminal{Size: func() (int, int) { return columns, rows }, Color: true}
}

func TestFooterStaysBelowTheLines(t *testing.T) {
	var screen strings.Builder
	console := NewConsole(&screen, &screen)
	console.Terminal = terminalOfSize(9, 3)
	for _, step := range []func(){
		func() { console.SetFooter([]string{"日本語 nodes", "a\n", "no room"}) },
		func() { Line(console.Results(), "gone") },
		func() { console.SetFooter(nil) },
	} {
		step()
		must(t, console.Flush())
	}
	const footer = "<erase>\x1bD\x1bD\x1b[2A\x1b7\x1b[?7l\r\n日本...\r\na\\n\x1b[?7h\x1b8"
	if got := strings.ReplaceAll(screen.String(), eraseBelow, "<erase>"); got != footer+"<erase>gone\n"+footer+"<erase>" {
		t.Errorf("got %q", got)
	}
}

func TestColorReachesOnlyTheTerminal(t *testing.T) {
	var screen, pipe strings.Builder
	console := NewConsole(&pipe, &screen)
	console.Terminal = terminalOfSize(80, 24)
	const text = "Blocker: NoRoom\n[a] error: its own\n"
	fmt.Fprint(console.Stdout(), text)
	fmt.Fprint(console.Stderr(), text)
	must(t, console.Flush())
	if pipe.String() != text || screen.String() != red+"Blocker:"+plain+" NoRoom\n[a] error: its own\n" {
		t.Errorf("the pipe has %q, and the terminal %q", &pipe, &screen)
	}
}

func TestConsoleKeepsGoroutinesApart(t *testing.T) {
	var screen strings.Builder
	console := NewConsole(&screen, &screen)
	console.Terminal = terminalOfSize(80, 24)
	var writers sync.WaitGroup
	for i := range 50 {
		writers.Go(func() {
			console.SetFooter([]string{fmt.Sprint(i)})
			Line(console.Results(), "result")
			Line(console.Stderr(), "message")
		})
	}
	writers.Wait()
	must(t, console.Flush())
	if strings.Count(screen.String(), "result\n") != 50 || strings.Count(screen.String(), "message\n") != 50 {
		t.Errorf("lines are missing from %q", &screen)
	}
}
