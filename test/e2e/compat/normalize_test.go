package compat_test

import (
	"os"
	"regexp"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// normalize replaces what differs from run to run: generated names, secrets, times, and the
// padding that follows from their lengths.
func normalize(e *harness.Env, text string) string {
	text = strings.NewReplacer(e.Cluster.Server, "https://SERVER", strings.TrimPrefix(e.Cluster.Server, "https://"), "SERVER", e.Dir, "HOME").Replace(text)
	for _, match := range regexp.MustCompile(`(?:bootstrap-token-|system:bootstrap:)([a-z0-9]{6})\b`).FindAllStringSubmatch(text, -1) {
		text = strings.ReplaceAll(text, match[1], "ID")
	}
	// Kubernetes generates names from consonants and digits.
	const generated = `[bcdfghjklmnpqrstvwxz2-9]`
	for _, rule := range [][2]string{
		{`(?m)^\d{4}-\d\d-\d\dT[\d:]+Z `, ""},
		// The closing summary depends on timing, and has tests of its own.
		{`(?m)^((Rolled|Drained) \d+ of .*\n(  .*\n)*|Left cordoned: .*\n)`, ""},
		{`eyJ[\w-]+\.[\w-]+\.[\w-]+`, "JWT"},
		{`\b(ID|[a-z0-9]{6})\.[a-z0-9]{16}\b`, "ID.SECRET"},
		{`LS0tLS1CRUdJTi[\w+/=]+`, "CERTIFICATE"},
		{`sha256:[0-9a-f]{64}`, "sha256:HASH"},
		{`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`, "UID"},
		{`\d{4}-\d\d-\d\d(T[\d:.]+Z)?`, "TIME"},
		{`("seconds": |seconds: )[\d.]+`, "${1}0"},
		{`\b[0-9a-f]{10}-\d{8}-\d{6}\b`, "RUN"},
		{`\b(admin|user)-\d+\b`, "USER"},
		{`\b` + e.Namespace + `\b`, "NS"},
		{`-` + generated + `{6,10}\b`, "-HASH"},
		{`-` + generated + `{5}\b`, "-XXXXX"},
		{`\b(\d+(\.\d+)?(ms|s|m|h|d|y))+\b`, "DURATION"},
		// Each version of the scheduler has its own wording.
		{`0/\d+ nodes are available: [^"\n]*`, "SCHEDULER'S MESSAGE"},
		{`(\S) {3,}`, "$1   "},
	} {
		text = regexp.MustCompile(rule[0]).ReplaceAllString(text, rule[1])
	}
	return text
}

// anonymize takes this machine and the test's namespace out of what the plugin has stored.
func anonymize(e *harness.Env, text string) string {
	e.T.Helper()
	host, err := os.Hostname()
	e.Check(err)
	text = strings.ReplaceAll(text, host, "workstation")
	return regexp.MustCompile(`\b`+e.Namespace+`\b`).ReplaceAllString(text, "NS")
}
