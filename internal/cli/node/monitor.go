package node

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// observer follows a drain or a roll to its end.
type observer interface {
	Listen(report.Event)
	Finish(report.Report)
}

// monitored makes execute show the progress of the work, and append its events to a file.
func (r nodeRun) monitored(events eventsFile, dryRun kube.DryRun) (nodeRun, error) {
	if events.path != "" {
		file, err := events.open()
		if err != nil {
			return r, cli.UsageErrorf("cannot use --events: %w", err)
		}
		r.observers = append(r.observers, nodeprinters.NewEventLog(r.Console, file, dryRun.Active()))
	}
	if !dryRun.Active() {
		// It goes first, because the end of the event log may wait for a reader.
		r.observers = slices.Insert(r.observers, 0, observer(nodeprinters.StartMonitor(r.Console)))
	}
	return r, nil
}

func (r nodeRun) withObservers(listen report.Listener) report.Listener {
	return func(event report.Event) {
		listen(event)
		for _, observer := range r.observers {
			observer.Listen(event)
		}
	}
}

func (r nodeRun) finishObservers(result report.Report) {
	for _, observer := range r.observers {
		observer.Finish(result)
	}
}

// eventsFile is the --events flag.
type eventsFile struct{ path string }

func (f *eventsFile) String() string { return f.path }
func (f *eventsFile) Type() string   { return "file" }

func (f *eventsFile) Set(path string) error {
	if path == "" || path == "-" {
		return errors.New("name a file; /dev/stdout is one")
	}
	f.path = path
	return nil
}

// open puts off opening a named pipe until the first write, since that waits for a reader.
func (f *eventsFile) open() (io.Writer, error) {
	file := lazyFile(sync.OnceValues(func() (*os.File, error) {
		return os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	}))
	if info, err := os.Stat(f.path); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return file, nil
	}
	_, err := file()
	return file, err
}

type lazyFile func() (*os.File, error)

func (open lazyFile) Write(text []byte) (int, error) {
	file, err := open()
	if err != nil {
		return 0, err
	}
	return file.Write(text)
}
