package cli

import (
	"bytes"
	"io"
	"os"

	"golang.org/x/term"
)

// relayStderr puts a pipe of ours in the place of os.Stderr, and returns a function that waits
// until all that was written to it has been passed on to stderr.
//
// client-go hands os.Stderr to credential plugins and has no way to stop one. A plugin that
// hangs outlives us, and with the real pipe it would keep a CI step waiting for its output.
func relayStderr(stderr io.Writer) (flush func()) {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {} // nobody waits for a terminal to close, and a plugin may prompt on it
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return func() {}
	}
	os.Stderr = writer

	// The pipe stays open while a plugin lives, so a marker has to stand in for its end.
	marker, reached := []byte{0}, make(chan struct{}, 1)
	go func() {
		buffer := make([]byte, 64<<10)
		for {
			n, err := reader.Read(buffer)
			if err != nil {
				close(reached)
				return
			}
			_, _ = stderr.Write(bytes.ReplaceAll(buffer[:n], marker, nil))
			if bytes.Contains(buffer[:n], marker) && len(reached) == 0 {
				reached <- struct{}{}
			}
		}
	}()
	return func() {
		_, _ = writer.Write(marker)
		<-reached
	}
}
