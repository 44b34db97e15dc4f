package printers

import (
	"strings"
	"testing"
)

func TestTable(t *testing.T) {
	long := strings.Repeat("word ", 40) + "end"
	table := Table{Headers: []string{"NAME", "LAST-USED"}, Rows: [][]string{{"日本語", long}, {"a\nb", ""}, {"12", "3"}}}
	for noHeaders, want := range map[bool]string{
		false: "NAME     LAST-USED\n日本語   " + long + "\na\\nb\n12       3\n",
		true:  "日本語   " + long + "\na\\nb\n12       3\n",
	} {
		var got strings.Builder
		if err := table.Print(&got, noHeaders); err != nil || got.String() != want {
			t.Errorf("noHeaders=%t: got %q, %v; want %q", noHeaders, got.String(), err, want)
		}
	}
}
