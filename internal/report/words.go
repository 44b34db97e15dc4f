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

// Each returns the word for each item.
func Each[T any](items []T, word func(T) string) []string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = word(item)
	}
	return words
}

// JoinEach joins the word for each item.
func JoinEach[T any](items []T, separator string, word func(T) string) string {
	return strings.Join(Each(items, word), separator)
}

// FirstFew lists the first three names, and counts the rest.
func FirstFew(names []string) string {
	shown := min(len(names), 3)
	return strings.Join(names[:shown], ", ") + AndMore(len(names)-shown)
}

// AndMore counts what a list leaves out, if anything.
func AndMore(count int) string { return TextIf(count > 0, fmt.Sprintf(" and %d more", count)) }
