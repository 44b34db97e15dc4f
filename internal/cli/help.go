package cli

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
)

const (
	// maxHelpWidth is for reading: longer lines are hard to follow, however wide the terminal.
	maxHelpWidth       = 100
	optionsCommandName = "options"
	// groupAnnotation holds a line for each of a command's grouped flags: its name, and the title.
	groupAnnotation = "kubectl-ops/flag-groups"
)

// GroupFlags lists those of these flags that the command has under "TITLE Flags:" in its help.
// Groups and flags appear in the order in which they were first named.
func (b *Base) GroupFlags(title string, names ...string) {
	for _, name := range names {
		b.Annotations[groupAnnotation] += name + " " + title + "\n"
	}
}

type flagGroup struct {
	Title string
	Flags *pflag.FlagSet
}

// flagGroups returns the flags that a command's help shows. Only "options" shows kubectl's.
func flagGroups(command *cobra.Command) []flagGroup {
	flags := command.LocalNonPersistentFlags()
	if command.Name() == optionsCommandName {
		flags = command.InheritedFlags()
	}
	var groups []flagGroup
	placed := sets.New("help")
	place := func(flag *pflag.Flag, title string) {
		if flag == nil || flag.Hidden || placed.Has(flag.Name) {
			return
		}
		placed.Insert(flag.Name)
		i := slices.IndexFunc(groups, func(group flagGroup) bool { return group.Title == title })
		if i < 0 {
			i = len(groups)
			groups = append(groups, flagGroup{title, &pflag.FlagSet{}})
		}
		groups[i].Flags.AddFlag(flag)
	}
	for line := range strings.Lines(command.Annotations[groupAnnotation]) {
		name, title, _ := strings.Cut(strings.TrimSpace(line), " ")
		place(flags.Lookup(name), title+" Flags")
	}
	rest := "Flags"
	if len(groups) > 0 {
		rest = "Other Flags"
	}
	flags.VisitAll(func(flag *pflag.Flag) { place(flag, rest) })
	return groups
}

// printHelp replaces cobra's help, which buries a command's flags under kubectl's. kubectl's own
// template cannot group flags, and wraps nothing in a narrow terminal.
func printHelp(command *cobra.Command, _ []string) {
	out, width := command.OutOrStdout(), maxHelpWidth
	if terminal := printers.TerminalOf(out); terminal != nil {
		columns, _ := terminal.Size()
		width = min(columns, width)
	}
	wrap := func(text string) string { return wordwrap.WrapString(text, uint(width)) }

	summary, details := command.Short+".", "\n"+description(command)+"\n"
	if strings.HasPrefix(description(command), command.Short) {
		summary, details = description(command), ""
	}
	fmt.Fprintln(out, wrap(summary))
	printSection(out, "Usage", "  "+synopsis(command))
	printSection(out, "Examples", strings.ReplaceAll(templates.Examples(command.Example), "\n  \n", "\n\n"))
	fmt.Fprint(out, wrap(details))
	printSection(out, "Aliases", "  "+strings.Join(command.Aliases, ", "))
	for _, group := range append(command.Groups(), &cobra.Group{Title: "Commands"}) {
		var lines strings.Builder
		for _, child := range command.Commands() {
			if child.IsAvailableCommand() && child.GroupID == group.ID {
				fmt.Fprintf(&lines, "  %-*s %s\n", child.NamePadding(), child.Name(), child.Short)
			}
		}
		printSection(out, group.Title, lines.String())
	}
	for _, group := range flagGroups(command) {
		printSection(out, group.Title, group.Flags.FlagUsagesWrapped(width))
	}
	fmt.Fprintln(out)
	if IsGroup(command) {
		fmt.Fprintln(out,
			wrap(fmt.Sprintf(`Run "%s COMMAND --help" for a command's flags and examples.`, command.CommandPath())))
	}
	if command.Name() != optionsCommandName {
		fmt.Fprintln(out, wrap(`Run "kubectl ops options" for --context, -n, --as and the other connection flags.`))
	}
}

// IsGroup reports whether a command only holds others, and takes no arguments of its own.
func IsGroup(command *cobra.Command) bool {
	return command.HasSubCommands() && command.Use == command.Name()
}

func printSection(out io.Writer, title, text string) {
	if text = strings.TrimRight(text, " \n"); text != "" {
		fmt.Fprintf(out, "\n%s:\n%s\n", title, text)
	}
}

// description formats a command's Long as kubectl does, but drops the space before each paragraph.
func description(command *cobra.Command) string {
	return regexp.MustCompile(`(?m)^ (\S)`).ReplaceAllString(templates.LongDesc(command.Long), "$1")
}

// synopsis puts the flags ahead of any "--", after which they would be the COMMAND's.
func synopsis(command *cobra.Command) string {
	if IsGroup(command) {
		return command.CommandPath() + " COMMAND [flags]"
	}
	arguments := strings.TrimPrefix(command.Use, command.Name())
	return command.CommandPath() + regexp.MustCompile(` \[?-- .*|$`).ReplaceAllString(arguments, " [flags]$0")
}

func optionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:               optionsCommandName,
		Short:             "List the flags that every command takes",
		Long:              "Every command takes these flags. As with any kubectl plugin, they go after \"ops\".",
		Args:              UsageArgs(cobra.NoArgs),
		ValidArgsFunction: cobra.NoFileCompletions,
		Run:               printHelp,
	}
}

// rejectUnknownTopics makes "help TYPO" a usage error. cobra would print other help and exit 0.
func rejectUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, args []string) error {
		if topic, rest, _ := root.Find(args); topic.HasSubCommands() && len(rest) > 0 {
			return unknownCommand(topic, rest[0])
		}
		return nil
	}
}
