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

func TestOnlyTheScriptOfAShellMayHoldAVariable(t *testing.T) {
	for value, expanded := range map[string]bool{
		`./needs.sh -c config`:                            true,
		`sh -c "test -e $NODE_NAME"`:                      true,
		`/bin/bash -ec "test -e ${NODE_NAME}"`:            true,
		`timeout 5 bash -euo pipefail -c "ls $NODE_NAME"`: true,
		`bash --login -ce -- "ls $NODE_NAME"`:             true,
		`su - ops -c "ls $NODE_NAME"`:                     true,
		`test -e $NODE_NAME`:                              false,
		`grep -c $NODE_NAME list`:                         false,
		`ping -c 1 $NODE_INTERNAL_IP`:                     false,
		`ssh -c aes128-ctr $NODE_NAME true`:               false,
		`./needs.sh -c $NODE_NAME`:                        false,
		`sh needs.sh -c $NODE_NAME`:                       false,
		`ssh $NODE_NAME sh -c "test -e flag"`:             false,
		`sh -c "test -e $1" sh $NODE_NAME`:                false,
	} {
		if _, err := splitProgram("--if", value); (err == nil) != expanded {
			t.Errorf("--if '%s': got %v", value, err)
		}
	}
}
