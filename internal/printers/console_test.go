package printers

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestConsole(t *testing.T) {
	for name, c := range map[string]struct {
		width  func() int
		script func(*Console, func(string))
		want   string
	}{
		"lines go above the footer": {columns(80), func(console *Console, write func(string)) {
			console.SetFooter("1 left")
			console.SetFooter("1 left")
			write("gone\n")
			console.SetFooter("")
		}, "1 left<erase>gone\n1 left<erase>"},
		"half a line is not erased": {columns(80), func(console *Console, write func(string)) {
			write("half")
			console.SetFooter("1 left")
			write(" done\n")
		}, "half done\n1 left"},
		"a footer is cut by its width on screen": {columns(6), func(console *Console, _ func(string)) {
			console.SetFooter("日本語 nodes")
		}, "日本"},
		"a footer is cleaned": {columns(80), func(console *Console, _ func(string)) {
			console.SetFooter("a\n\x1b[1A")
		}, `a\n\x1b[1A`},
		"a log gets no footer": {nil, func(console *Console, write func(string)) {
			console.SetFooter("1 left")
			write("gone\n")
		}, "gone\n"},
	} {
		var screen strings.Builder
		console := NewConsole(&screen, c.width)
		c.script(console, func(text string) { fmt.Fprint(console.Above(&screen), text) })
		if got := strings.ReplaceAll(screen.String(), eraseLine, "<erase>"); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func columns(n int) func() int { return func() int { return n } }

func TestConsoleKeepsGoroutinesApart(t *testing.T) {
	var screen strings.Builder
	console := NewConsole(&screen, columns(80))
	var writers sync.WaitGroup
	for i := range 50 {
		writers.Go(func() {
			console.SetFooter(fmt.Sprint(i))
			Line(console.Above(&screen), "line")
		})
	}
	writers.Wait()
	if whole := strings.Count(screen.String(), eraseLine+"line\n"); whole != 50 {
		t.Errorf("%d of 50 lines are whole in %q", whole, screen.String())
	}
}
