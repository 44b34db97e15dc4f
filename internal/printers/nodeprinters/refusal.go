package nodeprinters

import (
	"io"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/mitchellh/go-wordwrap"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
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
func printRefusal(w io.Writer, failing report.Findings) {
	groups := groupFindings(failing, func(f report.Finding) string { return f.Fixes[0].Description })
	var lines []string
	var complete bool
	levels := []detail{
		{5, 4, true, true}, {3, 3, true, true}, {3, 3, true, false}, {2, 2, true, false}, {1, 2, true, false},
		{1, 2, false, false}, {1, 1, false, false}, {},
	}
	for _, level := range levels {
		lines, complete = nil, true
		for _, group := range groups {
			if more := level.lines(group); len(lines)+len(more) < refusalLines {
				lines = append(lines, more...)
			} else {
				complete = false
			}
		}
		if complete {
			break
		}
	}
	printers.Lines(w, lines)
	printers.Line(w, "%s-o wide shows every finding in full.", report.TextIf(!complete, "There are more. "))
}

func (d detail) lines(group report.Findings) []string {
	reasons := lists.Map(group, func(f report.Finding) string { return string(f.Reason) })
	heading := string(group[0].Severity) + ": " + strings.Join(slices.Compact(reasons), ", ") +
		report.TextIf(len(group) > d.findings, " ("+report.CountOf(len(group), "finding")+")") +
		report.Optional(" on %s", report.FirstFew(sets.List(group.Nodes())))
	lines := wrap(findingsWidth, "", heading, 1)
	for _, finding := range group[:min(len(group), d.findings)] {
		lines = append(lines, wrap(findingsWidth, "  ", finding.Message, d.linesEach)...)
		if d.pods && len(finding.Pods) > 0 {
			lines = append(lines, wrap(findingsWidth, "    pods: ", report.FirstFew(finding.Pods), 1)...)
		}
	}

	fixes := slices.Clone(group[0].Fixes)
	if !d.alternatives {
		// The fix whose flags go into the next command stays too.
		flagged := slices.IndexFunc(fixes, hasFlags)
		fixes = append(fixes[:1], fixes[max(1, flagged):max(1, flagged+1)]...)
	}
	last := fixes[len(fixes)-1]
	if last.Command != nil {
		fixes = fixes[:len(fixes)-1]
	}
	for i, fix := range fixes {
		fixes[i].Flags = flagsOf(group, fix.Description)
	}
	advice := report.Sentence(fixes)
	var typed []string
	if last.Command != nil {
		advice = report.Optional("%s, or ", advice) + last.Description +
			report.TextIf(len(group) > 1, ", as for the first") + ":"
		typed = wrapCommand(findingsWidth, "       ", last.Command)
	}
	return slices.Concat(lines, wrap(findingsWidth, "  fix: ", advice, d.linesEach+1), typed)
}

func hasFlags(fix report.Fix) bool { return fix.Flags != nil }

// flagsOf joins the flags of each finding's first fix that has flags, and the description if one is given.
func flagsOf(findings report.Findings, description string) []string {
	var flags [][]string
	seen := sets.New[string]()
	accepts := map[string]int{}
	for _, finding := range findings {
		i := slices.IndexFunc(finding.Fixes, func(fix report.Fix) bool {
			return hasFlags(fix) && (description == "" || fix.Description == description)
		})
		if i < 0 {
			continue
		}
		for _, flag := range withValues(finding.Fixes[i].Flags) {
			if typed := shellescape.QuoteCommand(flag); !seen.Has(typed) {
				seen.Insert(typed)
				flags = append(flags, flag)
				accepts[acceptedReason(flag)]++
			}
		}
	}
	var joined []string
	for _, flag := range flags {
		if reason := acceptedReason(flag); reason == "" || accepts[reason] <= acceptsByName {
			joined = append(joined, flag...)
		} else if !slices.Contains(joined, reason) {
			joined = append(joined, "--accept", reason)
		}
	}
	return joined
}

// acceptedReason is empty for any flag but --accept.
func acceptedReason(flag []string) string {
	reason, _, _ := strings.Cut(flag[len(flag)-1], "=")
	return report.TextIf(flag[0] == "--accept", reason)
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
// A dry run stays one, so that pasting the command changes nothing unasked.
func RefusalEnding(message string, failing report.Findings, command []string, dryRun bool) []string {
	end := slices.Index(command, "--")
	if end < 0 {
		end = len(command)
	}
	command = slices.Insert(slices.Clone(command), end, flagsOf(failing, "")...)
	next := "To go ahead, at the costs above, run:"
	if dryRun {
		next = "To repeat the dry run with these fixes, at the costs above, run:"
	}
	if slices.ContainsFunc(failing, func(f report.Finding) bool { return !slices.ContainsFunc(f.Fixes, hasFlags) }) {
		next = "Carry out the fixes above that are not flags, and then run:"
	}
	return slices.Concat(wrap(refusalWidth, "error: ", message, 2), []string{next},
		wrapCommand(refusalWidth, "  ", command))
}

// wrap fits text behind a prefix into some lines, and cuts off the rest.
func wrap(width int, prefix, text string, most int) []string {
	indent := max(4, len(prefix))
	width -= indent
	lines := strings.SplitN(wordwrap.WrapString(printers.Clean(text), uint(width)), "\n", most)
	for i, line := range lines {
		if letters := []rune(strings.ReplaceAll(line, "\n", " ")); len(letters) > width {
			line = string(letters[:width-3]) + "..."
		}
		lines[i] = prefix + line
		prefix = strings.Repeat(" ", indent)
	}
	return lines
}

// wrapCommand continues lines with a backslash, so that the command can still be pasted.
func wrapCommand(width int, indent string, command []string) []string {
	lines := []string{indent + command[0]}
	for _, flag := range withValues(command[1:]) {
		last, words := &lines[len(lines)-1], shellescape.QuoteCommand(flag)
		if len(*last)+len(words)+len(`  \`) <= width {
			*last += " " + words
		} else {
			*last += ` \`
			lines = append(lines, indent+"  "+words)
		}
	}
	return lines
}
