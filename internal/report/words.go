package report

import "fmt"

// CountOf gives a number with its noun, as in "2 pods".
func CountOf(count int, noun string) string {
	return fmt.Sprintf("%d %s%s", count, noun, TextIf(count != 1, "s"))
}

// TextIf is empty unless the condition holds.
func TextIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
