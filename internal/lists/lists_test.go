package lists

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func isOdd(n int) bool { return n%2 == 1 }

func TestSelectionsLeaveTheirArgumentAlone(t *testing.T) {
	numbers := []int{2, 3, 4, 5}
	got := fmt.Sprint(Filter(numbers, isOdd), Reject(numbers, isOdd), Count(numbers, isOdd), Find(numbers, isOdd), numbers)
	if want := "[3 5] [2 4] 2 3 [2 3 4 5]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEmptyResultsAreNilOnlyForFilter(t *testing.T) {
	if Filter([]int{2}, isOdd) != nil || Reject([]int{1}, isOdd) == nil || Map(nil, strconv.Itoa) == nil {
		t.Error("JSON would print the wrong one of null and []")
	}
	if found := Find([]int{2}, isOdd); found != 0 {
		t.Errorf("found %d", found)
	}
}

func TestGroupsComeInTheOrderOfTheirFirstItems(t *testing.T) {
	var got string
	for key, group := range GroupBy([]int{5, 3, 8, 1, 6}, func(n int) int { return n % 3 }) {
		got += fmt.Sprint(key, group, " ")
	}
	if want := "2 [5 8] 0 [3 6] 1 [1] "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMapInParallelKeepsTheOrderAndTheLimit(t *testing.T) {
	const limit = 3
	var running atomic.Int32
	var first sync.WaitGroup
	first.Add(limit)
	got := MapInParallel(limit, []int{0, 1, 2, 3, 4, 5}, func(n int) string {
		if running.Add(1) > limit {
			t.Error("too many calls at once")
		}
		defer running.Add(-1)
		// None of the first calls returns until all of them have begun.
		if n < limit {
			first.Done()
			first.Wait()
		}
		return strconv.Itoa(n)
	})
	if want := []string{"0", "1", "2", "3", "4", "5"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSortedByIsStable(t *testing.T) {
	numbers := []int{5, 4, 3, 2}
	if got := SortedBy(numbers, func(n int) int { return n % 2 }); fmt.Sprint(got, numbers) != "[4 2 5 3] [5 4 3 2]" {
		t.Errorf("got %v from %v", got, numbers)
	}
}
