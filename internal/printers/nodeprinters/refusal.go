package nodeprinters

import (
	"io"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	refusalWidth = 120
	// findingsWidth leaves room for the time, with which lines of progress start in a log.
	findingsWidth = refusalWidth - len("2006-01-02T15:04:05Z ")
	// refusalLines leaves room on a screen of 25 lines for the cluster, the error and the next command.
	refusalLines = 17
	// acceptsByName is how many objects the flags name for one reason, before they accept it for all.
	acceptsByName = 3
)

// detail is how much a refusal shows of each group of findings.
type detail struct {
	findings, linesEach int
	alternatives, pods  bool
}

// printRefusal writes the findings that fail, grouped by their best fix, in as much detail as fits.
func printRefusal(w io.Writer, findings report.Findings, failOn report.Severity) {
	var groups []report.Findings
	for _, finding := range wordFindings(findings.Failing(failOn)) {
		i := slices.IndexFunc(groups, func(group report.Findings) bool {
			return group[0].Severity == finding.Severity &&
				group[0].Fixes[0].Description == finding.Fixes[0].Description
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], finding)
	}
	var lines []string
	shown := 0
	levels := []detail{
		{5, 4, true, true}, {3, 3, true, true}, {3, 3, true, false}, {2, 2, true, false}, {1, 2, true, false},
		{1, 2, false, false}, {1, 1, false, false}, {},
	}
	for _, level := range levels {
		lines, shown = nil, 0
		for _, group := range groups {
			if more := level.lines(group); len(lines)+len(more) < refusalLines {
				lines, shown = append(lines, more...), shown+1
			}
		}
		if shown == len(groups) {
			break
		}
	}
	printers.Lines(w, lines)
	printers.Line(w, "%s-o wide shows every finding in full.", textIf(shown < len(groups), "There are more. "))
}

func (d detail) lines(group report.Findings) []string {
	var reasons []string
	for _, finding := range group {
		reasons = append(reasons, string(finding.Reason))
	}
	heading := string(group[0].Severity) + ": " + strings.Join(slices.Compact(reasons), ", ")
	if len(group) > d.findings {
		heading += " (" + countOf(len(group), "finding") + ")"
	}
	lines := wrap(findingsWidth, "", heading+prefixed(" on ", listOf(sets.List(group.Nodes()), false)), 1)
	for _, finding := range group[:min(len(group), d.findings)] {
		lines = append(lines, wrap(findingsWidth, "  ", finding.Message, d.linesEach)...)
		if d.pods && len(finding.Pods) > 0 {
			lines = append(lines, wrap(findingsWidth, "    pods: ", listOf(finding.Pods, false), 1)...)
		}
	}

	fixes := slices.Clone(group[0].Fixes)
	if !d.alternatives {
		// The fix whose flags go into the next command stays too.
		flagged := slices.IndexFunc(fixes, hasFlags)
		fixes = append(fixes[:1], fixes[max(1, flagged):max(1, flagged+1)]...)
	}
	var command report.Fix
	if last := len(fixes) - 1; fixes[last].Command != nil {
		fixes, command = fixes[:last], fixes[last]
	}
	for i, fix := range fixes {
		fixes[i].Flags = flagsOf(group, func(other report.Fix) bool { return other.Description == fix.Description })
	}
	advice := report.Sentence(fixes)
	var typed []string
	if command.Command != nil {
		advice += textIf(advice != "", ", or ") + command.Description + textIf(len(group) > 1, ", as for the first") + ":"
		typed = wrapCommand(findingsWidth, "       ", command.Command)
	}
	return slices.Concat(lines, wrap(findingsWidth, "  fix: ", advice, d.linesEach+1), typed)
}

func hasFlags(fix report.Fix) bool { return fix.Flags != nil }

// flagsOf joins the flags of each finding's first fix that has flags and passes the test.
func flagsOf(findings report.Findings, test func(report.Fix) bool) []string {
	var flags [][]string
	accepts := map[string]int{}
	reasonOf := func(flag []string) string {
		reason, _, _ := strings.Cut(flag[len(flag)-1], "=")
		return textIf(flag[0] == "--accept", reason)
	}
	seen := sets.New[string]()
	for _, finding := range findings {
		i := slices.IndexFunc(finding.Fixes, func(fix report.Fix) bool { return hasFlags(fix) && test(fix) })
		if i < 0 {
			continue
		}
		for _, flag := range withValues(finding.Fixes[i].Flags) {
			if !seen.Has(shellWords(flag)) {
				seen.Insert(shellWords(flag))
				flags = append(flags, flag)
				accepts[reasonOf(flag)]++
			}
		}
	}
	var joined []string
	for _, flag := range flags {
		if reason := reasonOf(flag); reason == "" || accepts[reason] <= acceptsByName {
			joined = append(joined, flag...)
		} else if !slices.Contains(joined, reason) {
			joined = append(joined, "--accept", reason)
		}
	}
	return joined
}

// withValues keeps each flag together with the word after it, unless that is a flag too.
func withValues(words []string) (flags [][]string) {
	for i, word := range words {
		if i > 0 && strings.HasPrefix(words[i-1], "-") && !strings.HasPrefix(word, "-") {
			flags[len(flags)-1] = append(flags[len(flags)-1], word)
		} else {
			flags = append(flags, []string{word})
		}
	}
	return flags
}

// RefusalEnding is the error of a refused command, and the same command with the flags that the fixes ask for.
func RefusalEnding(message string, failing report.Findings, command []string) []string {
	end := slices.Index(command, "--")
	if end < 0 {
		end = len(command)
	}
	command = slices.Insert(slices.Clone(command), end, flagsOf(failing, func(report.Fix) bool { return true })...)
	next := "To go ahead, at the costs above, run:"
	if slices.ContainsFunc(failing, func(f report.Finding) bool { return !slices.ContainsFunc(f.Fixes, hasFlags) }) {
		next = "Carry out the fixes above that are not flags, and then run:"
	}
	return slices.Concat(wrap(refusalWidth, "error: ", message, 2), []string{next},
		wrapCommand(refusalWidth, "  ", command))
}

// wrap fits text behind a prefix into some lines, and cuts off the rest.
func wrap(width int, prefix, text string, most int) []string {
	width -= max(4, len(prefix))
	lines := strings.SplitN(wordwrap.WrapString(printers.Clean(text), uint(width)), "\n", most)
	for i, line := range lines {
		if letters := []rune(strings.ReplaceAll(line, "\n", " ")); len(letters) > width {
			line = string(letters[:width-3]) + "..."
		}
		lines[i], prefix = prefix+line, strings.Repeat(" ", max(4, len(prefix)))
	}
	return lines
}

// wrapCommand continues lines with a backslash, so that the command can still be pasted.
func wrapCommand(width int, indent string, command []string) []string {
	lines := []string{indent + command[0]}
	for _, flag := range withValues(command[1:]) {
		last, words := &lines[len(lines)-1], shellWords(flag)
		if len(*last)+len(words)+len(`  \`) <= width {
			*last += " " + words
		} else {
			*last += ` \`
			lines = append(lines, indent+"  "+words)
		}
	}
	return lines
}
