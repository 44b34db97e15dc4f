package tokenprinters

import (
	"strings"
	"testing"
)

func TestMessagesHideAToken(t *testing.T) {
	var messages strings.Builder
	reporter := Reporter{Messages: &messages}
	reporter.Progressf("no token matches %s", "abcdef.0123456789abcdef")
	reporter.Warnf("cannot read %s", "abcdef.0123456789abcdef")
	const want = "no token matches abcdef.[redacted]\nWarning: cannot read abcdef.[redacted]\n"
	if got := messages.String(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
