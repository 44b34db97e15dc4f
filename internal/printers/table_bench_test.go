package printers

import (
	"fmt"
	"io"
	"testing"
)

// BenchmarkTable gives the reason for a second renderer, on a list of 10,000 tokens.
func BenchmarkTable(b *testing.B) {
	table := Table{Headers: []string{"NAMESPACE", "NAME", "TYPE", "SUBJECT", "STATUS", "EXPIRES", "AGE"}}
	for i := range 10_000 {
		table.Rows = append(table.Rows, []string{
			fmt.Sprint("team-", i%100), fmt.Sprint("deploy-token-", i), "bound", fmt.Sprint("robot-", i), "Valid", "23h", "12m",
		})
	}
	for name, render := range map[string]func(io.Writer) error{"tablewriter": table.render, "tabwriter": table.renderLong} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := render(io.Discard); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
