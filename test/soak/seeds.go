package soak

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"testing"
)

// Seeds returns those in an environment variable, or else the usual ones. Either is a list of seeds
// and ranges, such as "7,20-29", with commas or white space between them.
func Seeds(t testing.TB, variable, usual string) []uint64 {
	t.Helper()
	var seeds []uint64
	for item := range strings.FieldsSeq(strings.ReplaceAll(cmp.Or(os.Getenv(variable), usual), ",", " ")) {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || last < first {
			t.Fatalf("%s: %q is neither a seed from 0 to 65535 nor a range such as 20-29", variable, item)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	if len(seeds) == 0 {
		t.Fatalf("%s has no seed", variable)
	}
	return seeds
}
