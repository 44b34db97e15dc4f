package report

import (
	"fmt"
	"strings"
)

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

// Optional puts the text into the format, and is empty if the text is.
func Optional(format, text string) string { return TextIf(text != "", fmt.Sprintf(format, text)) }

// FirstFew lists the first three names, and counts the rest.
func FirstFew(names []string) string {
	shown := min(len(names), 3)
	return strings.Join(names[:shown], ", ") + AndMore(len(names)-shown)
}

// AndMore counts what a list leaves out, if anything.
func AndMore(count int) string { return TextIf(count > 0, fmt.Sprintf(" and %d more", count)) }
