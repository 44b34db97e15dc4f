package soak

import (
	"bytes"
	"io"
	"os"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// fullPipe is a pipe to which nothing can be written until startReading.
type fullPipe struct {
	reader, writer *os.File
	read           chan []byte
}

func newFullPipe(e *harness.Env) *fullPipe {
	e.T.Helper()
	reader, writer := e.FullPipe()
	return &fullPipe{reader: reader, writer: writer, read: make(chan []byte, 1)}
}

func (p *fullPipe) startReading() {
	go func() {
		text, _ := io.ReadAll(p.reader) // an error means that the test has ended
		p.read <- text
	}()
}

func (p *fullPipe) text() string { return string(bytes.TrimLeft(<-p.read, "\n")) }
