package nodeprinters

import (
	"cmp"
	"os"
	"sync"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// finishedType is the type of the last line.
const finishedType = "Finished"

// eventDocument is one line of --events.
type eventDocument struct {
	Time       time.Time       `json:"time"`
	Type       string          `json:"type"`
	Node       string          `json:"node,omitempty"`
	Pod        string          `json:"pod,omitempty"`
	Phase      marks.Phase     `json:"phase,omitempty"`
	Wait       *report.Wait    `json:"wait,omitempty"`
	WaitingFor string          `json:"waitingFor,omitempty"`
	Finding    *report.Finding `json:"finding,omitempty"`
	Outcome    report.Outcome  `json:"outcome,omitempty"`
	Message    string          `json:"message,omitempty"`
	Nodes      []string        `json:"nodes,omitempty"`
	Cordoned   []string        `json:"cordoned,omitempty"`
	DryRun     bool            `json:"dryRun,omitempty"`
}

// EventLog appends events to a file as JSON, one object a line.
type EventLog struct {
	console *printers.Console
	push    func([]byte)
	flush   func() bool
	dryRun  bool
	// phases holds the phase of each node of a roll. Only Listen uses it.
	phases map[string]marks.Phase

	lock     sync.Mutex
	finished bool
}

// NewEventLog returns a log on the file that open returns each time. It is called apart from the work,
// since a named pipe waits for a reader. The first failure gives a warning.
func NewEventLog(console *printers.Console, open func() (*os.File, error), dryRun bool) *EventLog {
	log := &EventLog{console: console, dryRun: dryRun, phases: map[string]marks.Phase{}}
	var warned sync.Once
	log.push, log.flush = console.Queue(func(text []byte) (n int, err error) {
		file, err := open()
		if err == nil {
			n, err = file.Write(text)
		}
		if err != nil {
			warned.Do(func() { log.warn(err.Error()) })
		}
		return n, err
	})
	console.OnAbort(func() {
		log.Finish(report.Report{
			Outcome: report.Interrupted, Message: "interrupted again, before the undo had finished",
		})
	})
	return log
}

func (l *EventLog) warn(cause string) {
	printers.Line(l.console.Stderr(), "Warning: the --events file is incomplete: %s", cause)
}

// Listen is a report.Listener.
func (l *EventLog) Listen(event report.Event) {
	document := eventDocument{Time: event.Time, Type: string(event.Kind), Node: event.Node, Message: event.Text}
	switch event.Kind {
	case report.Progressed, report.RollProgressed:
		return // a reader can count the other events
	case report.FindingsAdded:
		for _, finding := range wordFindings(event.Findings) {
			l.write(eventDocument{Time: event.Time, Type: "Finding", Finding: &finding})
		}
		return
	case report.RollPlanned:
		document.Nodes = report.NamesOf(event.Nodes)
	case report.PhaseStarted:
		l.phases[event.Node] = event.Phase
	case report.NodeStopped, report.NodeFinished:
		node := event.Report
		document.Node, document.Outcome, document.Message = node.Name, node.Outcome, node.Message
	}
	document.Phase = l.phases[document.Node]
	if event.Wait != nil {
		wait := *event.Wait
		wait.Since = cmp.Or(wait.Since, event.Time)
		document.Wait, document.WaitingFor = &wait, wait.String()
	}
	if len(event.Pods) == 0 {
		l.write(document)
	}
	for _, pod := range event.Pods {
		document.Pod = pod.Path()
		l.write(document)
	}
}

// Finish writes the last event, and waits until the file has them all.
func (l *EventLog) Finish(result report.Report) {
	l.write(eventDocument{
		Time: time.Now(), Type: finishedType,
		Outcome: result.Outcome, Message: result.Message, Cordoned: cordonedNodes(result),
	})
	if !l.flush() {
		l.warn("it was not being read")
	}
}

func (l *EventLog) write(document eventDocument) {
	l.lock.Lock()
	defer l.lock.Unlock()
	if l.finished {
		return
	}
	l.finished = document.Type == finishedType
	document.Time, document.DryRun = document.Time.UTC(), l.dryRun
	l.push(printers.JSONLine(document))
}
