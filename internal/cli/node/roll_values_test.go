package node

import (
	"testing"
	"time"
)

func TestStopTime(t *testing.T) {
	now := time.Date(2030, 1, 31, 22, 30, 0, 0, time.FixedZone("local", 2*60*60))
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "23:00": 30 * time.Minute, "05:00": 390 * time.Minute, "5:00": 390 * time.Minute,
		"22:30": 24 * time.Hour,
	} {
		if at, err := stopTime(text, now); err != nil || at.Sub(now) != want {
			t.Errorf("%s: got %v, %v", text, at, err)
		}
	}
	for _, text := range []string{"24:00", "5:0", "05:00:00", "5pm", "5", ""} {
		if _, err := stopTime(text, now); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
