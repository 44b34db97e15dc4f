package printers

import (
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// longestLine bounds the memory that output without line breaks can take.
	longestLine = 64 << 10
	// rememberedLines bounds it for a program that never says the same thing twice.
	rememberedLines = 1000
)

// labelledLines writes whole lines, each behind a label, so that programs which run side by side
// can share a stream.
type labelledLines struct {
	target  io.Writer
	label   string
	partial []byte
	// seen is nil unless repeated lines are left out.
	seen sets.Set[string]
}

// LabelLines returns a writer that puts the label before each line. Close it to get the last one.
func LabelLines(target io.Writer, label string, dropRepeats bool) io.WriteCloser {
	lines := &labelledLines{target: target, label: label}
	if dropRepeats {
		lines.seen = sets.New[string]()
	}
	return lines
}

// Write takes a carriage return for a line break too, since progress meters end with no other.
func (l *labelledLines) Write(text []byte) (int, error) {
	for _, b := range text {
		if b == '\n' || b == '\r' {
			l.flush()
		} else if l.partial = append(l.partial, b); len(l.partial) == longestLine {
			l.flush()
		}
	}
	return len(text), nil
}

func (l *labelledLines) Close() error {
	l.flush()
	return nil
}

func (l *labelledLines) flush() {
	line := strings.ReplaceAll(string(l.partial), "\t", "    ")
	l.partial = l.partial[:0]
	if line == "" || l.seen.Has(line) {
		return
	}
	if l.seen != nil && len(l.seen) < rememberedLines {
		l.seen.Insert(line)
	}
	Line(l.target, "[%s] %s", l.label, line)
}
