package printers

import (
	"slices"
	"strings"
	"testing"
)

func TestLongTableIsLaidOutLikeAShortOne(t *testing.T) {
	rows := [][]string{{"a", "", "one\ttwo\n"}, {"a-longer-name", "é", ""}}
	for _, noHeaders := range []bool{false, true} {
		var short, long strings.Builder
		table := Table{Headers: []string{"NAME", "LAST-USED", "REASON"}, Rows: rows}
		shortErr := table.Print(&short, noHeaders)
		table.Rows = slices.Repeat(rows, longTable)
		if err := table.Print(&long, noHeaders); err != nil || shortErr != nil {
			t.Fatal(shortErr, err)
		}
		if !strings.HasPrefix(long.String(), short.String()) {
			t.Errorf("got\n%.200s\nwant\n%s", &long, &short)
		}
	}
}
