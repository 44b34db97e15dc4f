package printers

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// queueLimit bounds the memory that messages take while nobody reads them.
	queueLimit = 4 << 20
	// entrySize is roughly what an entry takes besides its text.
	entrySize = 64
	// catchUpTime is how long a reader gets to take half of the queueLimit. It keeps a burst of
	// output whole for a fast reader, and is spent only once on a slow one.
	catchUpTime = 500 * time.Millisecond
	// batchSize is as much as a pipe takes in one piece, so other writers cannot split a line.
	batchSize = 4096
)

// entry is text that waits to be written.
type entry struct {
	stream *stream
	text   []byte
	// written, if not nil, gets the result of the write.
	written chan<- error
}

// lossySize is what the entry counts against queueLimit.
func (e entry) lossySize() int {
	if !e.stream.lossy {
		return 0
	}
	return len(e.text) + entrySize
}

// stream is stdout or stderr.
type stream struct {
	file io.Writer
	// lossy is set for stderr, whose oldest lines are dropped from a full queue.
	lossy bool
}

// writeQueue writes entries in order from a goroutine of its own, so that a reader that has
// stopped holds up nobody else. It keeps a terminal's footer below them.
type writeQueue struct {
	// terminal is where the footer goes, or nil.
	terminal io.Writer

	lock    sync.Mutex
	entries []entry
	// lossyBytes is the size of the entries that may be dropped.
	lossyBytes int
	// dropped counts the lines that were dropped since the last one was written.
	dropped int
	// lagging is set from a catchUp that took too long until all is written.
	lagging bool
	// idle is closed when all is written. It is nil while the goroutine does not run.
	idle chan struct{}
	// writing is the stream of the write in progress.
	writing *stream
	// footer holds the escape sequences that draw it, and shown those that are on the screen.
	footer, shown string
}

func (q *writeQueue) push(next entry) {
	q.lock.Lock()
	defer q.lock.Unlock()
	q.entries = append(q.entries, next)
	q.start()
	q.lossyBytes += next.lossySize()
	if q.lossyBytes > queueLimit {
		q.dropOldest(queueLimit / 2)
	}
}

// catchUp gives the reader of a nearly full queue time to take some of it.
func (q *writeQueue) catchUp() {
	q.lock.Lock()
	defer q.lock.Unlock()
	if q.lossyBytes < queueLimit*3/4 {
		return
	}
	for started := time.Now(); !q.lagging && q.lossyBytes > queueLimit/4; {
		q.lagging = time.Since(started) >= catchUpTime
		q.lock.Unlock()
		time.Sleep(time.Millisecond)
		q.lock.Lock()
	}
}

// keepTail drops all but the last lines of stderr.
func (q *writeQueue) keepTail(bytes int) {
	q.lock.Lock()
	defer q.lock.Unlock()
	q.dropOldest(bytes)
}

func (q *writeQueue) dropOldest(keep int) {
	newer := len(q.entries)
	q.entries = slices.DeleteFunc(q.entries, func(e entry) bool {
		newer--
		if !e.stream.lossy || q.lossyBytes <= keep || newer == 0 {
			return false
		}
		q.lossyBytes -= e.lossySize()
		q.dropped++
		return true
	})
}

func (q *writeQueue) setFooter(footer string) {
	q.lock.Lock()
	defer q.lock.Unlock()
	q.footer = footer
	q.start()
}

// flushed returns a channel that is closed once all that is queued has been written.
func (q *writeQueue) flushed() <-chan struct{} {
	q.lock.Lock()
	defer q.lock.Unlock()
	q.start()
	return q.idle
}

// holds reports whether any text for the stream is still unwritten.
func (q *writeQueue) holds(s *stream) bool {
	q.lock.Lock()
	defer q.lock.Unlock()
	return q.writing == s || slices.ContainsFunc(q.entries, func(e entry) bool { return e.stream == s })
}

func (q *writeQueue) start() {
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.run()
	}
}

func (q *writeQueue) run() {
	for next, ok := q.next(); ok; next, ok = q.next() {
		_, err := next.stream.file.Write(next.text)
		if next.written != nil {
			next.written <- err
		}
	}
}

// next returns what to write next. If there is nothing, it marks the queue as idle.
func (q *writeQueue) next() (entry, bool) {
	q.lock.Lock()
	defer q.lock.Unlock()
	q.writing = nil
	footer := q.footer
	if len(q.entries) > 0 {
		footer = ""
	}
	if footer != q.shown {
		q.shown = footer
		return entry{stream: &stream{file: q.terminal}, text: []byte(eraseBelow + footer)}, true
	}
	if len(q.entries) == 0 {
		close(q.idle)
		q.idle, q.entries, q.lagging = nil, nil, false
		return entry{}, false
	}

	batch := entry{stream: q.entries[0].stream}
	q.writing = batch.stream
	if batch.stream.lossy && q.dropped > 0 {
		batch.text = fmt.Appendf(nil, "Warning: %d lines are left out here, because stderr was not read fast enough\n",
			q.dropped)
		q.dropped = 0
	}
	for len(q.entries) > 0 && batch.written == nil {
		first := q.entries[0]
		if first.stream != batch.stream || len(batch.text) > 0 && len(batch.text)+len(first.text) > batchSize {
			break
		}
		q.lossyBytes -= first.lossySize()
		batch.written = first.written
		if batch.text == nil {
			batch.text = first.text
		} else {
			batch.text = append(batch.text, first.text...)
		}
		q.entries[0], q.entries = entry{}, q.entries[1:]
	}
	return batch, true
}
