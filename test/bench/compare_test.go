package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// contestant fills an empty sandbox and measures one way to do the job.
type contestant struct {
	name string
	run  func(e *harness.Env) measurement
}

// compare gives each run of each contestant a fresh sandbox, and prints the table.
// The first contestant is ours.
func compare(b *testing.B, title string, contestants ...contestant) {
	b.Helper()
	var rows []measurement
	for _, c := range contestants {
		row := median(b, c.name, func() (m measurement) {
			// A sub-benchmark stops its sandbox before the next one starts.
			b.Run(c.name, func(b *testing.B) {
				e := harness.Private(b, sandbox.Options{})
				reload(e, e.Plugin, e.Cluster.Program("kubectl"))
				m = c.run(e)
				b.ReportMetric(float64(m.time), "ns/op")
			})
			return m
		})
		if row.time > 0 { // neither failed nor left out by -bench
			rows = append(rows, row)
		}
	}
	printTable(b, title, rows...)
}

// median measures BENCH_RUNS times, and returns the run of median time under the
// given name. Contestants that only read can share a sandbox and call it directly.
func median(b *testing.B, name string, run func() measurement) measurement {
	b.Helper()
	count, err := strconv.Atoi(cmp.Or(os.Getenv("BENCH_RUNS"), "1"))
	if err != nil || count < 1 {
		b.Fatal("BENCH_RUNS must be a positive number")
	}
	runs := make([]measurement, count)
	for i := range runs {
		runs[i] = run()
		runs[i].name = name
	}
	slices.SortFunc(runs, func(x, y measurement) int { return cmp.Compare(x.time, y.time) })
	return runs[count/2]
}

// printTable prints the rows, each with its time as a multiple of the first row's.
func printTable(b *testing.B, title string, rows ...measurement) {
	b.Helper()
	if len(rows) == 0 {
		return
	}
	table := printers.Table{Headers: []string{"CONTESTANT", "TIME", "RATIO", "REQUESTS", "PEAK MEMORY"}}
	for _, extra := range rows[0].extra {
		table.Headers = append(table.Headers, extra.header)
	}
	for _, row := range rows {
		cells := []string{
			row.name,
			fmt.Sprintf("%.3f s", row.time.Seconds()),
			fmt.Sprintf("%.2fx", row.time.Seconds()/rows[0].time.Seconds()),
			strconv.Itoa(row.requests),
			fmt.Sprintf("%.1f MiB", float64(row.peakMemory)/(1<<20)),
		}
		for _, extra := range row.extra {
			cells = append(cells, extra.value)
		}
		table.Rows = append(table.Rows, cells)
	}
	fmt.Printf("\n%s\n", title)
	if err := table.Print(os.Stdout, false); err != nil {
		b.Fatal(err)
	}
	fmt.Println()
}
