package harness

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ReadFile reads a file under Dir.
func (s Shell) ReadFile(name string) string {
	s.T.Helper()
	content, err := os.ReadFile(filepath.Join(s.Dir, name))
	check(s.T, err)
	return string(content)
}

// WriteFile makes a private file under Dir, and its folders, and returns its path.
func (s Shell) WriteFile(name, content string) string {
	s.T.Helper()
	return s.write(name, content, 0o600)
}

// WriteProgram is WriteFile for a file that can be run.
func (s Shell) WriteProgram(name, content string) string {
	s.T.Helper()
	// A process forked meanwhile would hold the file open for writing, and so make it unrunnable.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return s.write(name, content, 0o700)
}

func (s Shell) write(name, content string, mode os.FileMode) string {
	s.T.Helper()
	path := filepath.Join(s.Dir, name)
	check(s.T, os.MkdirAll(filepath.Dir(path), 0o700))
	check(s.T, os.WriteFile(path, []byte(content), mode))
	return path
}

// Pipe returns a pipe whose ends are closed with the test, if not before.
func (s Shell) Pipe() (reader, writer *os.File) {
	s.T.Helper()
	reader, writer, err := os.Pipe()
	check(s.T, err)
	s.T.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer
}

// FullPipe is Pipe with no room left, as under a pager. It holds only newlines.
func (s Shell) FullPipe() (reader, writer *os.File) {
	s.T.Helper()
	reader, writer = s.Pipe()
	// The pipe does not block yet, so one system call writes all that fits.
	raw, err := writer.SyscallConn()
	check(s.T, err)
	check(s.T, raw.Write(func(fd uintptr) bool {
		_, err = syscall.Write(int(fd), bytes.Repeat([]byte("\n"), 1<<20))
		return true
	}))
	check(s.T, err)
	return reader, writer
}

// ClosedPipe returns a file to which every write fails, as in "| true".
func (s Shell) ClosedPipe() *os.File {
	s.T.Helper()
	reader, writer := s.Pipe()
	check(s.T, reader.Close())
	// A process that another test forked meanwhile has the reader open until it runs its program.
	for {
		if _, err := writer.WriteString("\n"); err != nil {
			return writer
		}
		time.Sleep(time.Millisecond)
	}
}
