package cli_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/cli/node"
	"github.com/kubectl-ops/kubectl-ops/internal/cli/token"
	"github.com/kubectl-ops/kubectl-ops/test/examples"
)

const referencePath = "../../docs/commands.md"

func silentRoot() *cobra.Command {
	return cli.NewRootCommand(genericiooptions.NewTestIOStreamsDiscard(), "", node.Section(), token.Section()).Command
}

func TestCommandReference(t *testing.T) {
	// Whatever depends on the machine would differ from the committed page.
	t.Setenv("HOME", t.TempDir())
	want := reference(silentRoot())
	if os.Getenv("UPDATE_DOCS") != "" {
		if err := os.WriteFile(referencePath, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(referencePath); err != nil || string(got) != want {
		t.Errorf("docs/commands.md is stale; run make docs (read error: %v)", err)
	}
}

// The reference holds the examples of every --help, so this covers those too.
func TestExamplesUseCommandsAndFlagsThatExist(t *testing.T) {
	pages, err := examples.Pages("../..")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for _, page := range pages {
		for _, example := range page.Examples {
			calls, err := example.Calls()
			if err != nil {
				t.Errorf("%s:%d: %v", page.Name, example.Line, err)
			}
			for _, args := range calls {
				checked++
				if err := checkCall(args); err != nil {
					t.Errorf("%s:%d: kubectl ops %s: %v", page.Name, example.Line, strings.Join(args, " "), err)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("found no example")
	}
}

func checkCall(args []string) error {
	command, rest, err := silentRoot().Find(args)
	if err != nil {
		return err
	}
	command.InitDefaultHelpFlag()
	if err := command.ParseFlags(rest); err != nil {
		return err
	}
	if operands := command.Flags().Args(); cli.IsGroup(command) && len(operands) > 0 {
		return fmt.Errorf("unknown command %q", operands[0])
	}
	return command.ValidateArgs(command.Flags().Args())
}

func reference(root *cobra.Command) string {
	var index, sections strings.Builder
	// A shortcut is the same command under another name, and is known by its summary.
	pathsBySummary := map[string]string{}
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		name := strings.TrimPrefix(command.CommandPath(), root.CommandPath()+" ")
		if original, shortcut := pathsBySummary[command.Short]; shortcut {
			fmt.Fprintf(&index, "| %s | The same as %s |\n", name, link(original))
			return
		}
		pathsBySummary[command.Short] = name
		fmt.Fprintf(&index, "| %s | %s |\n", link(name), command.Short)
		writeSection(&sections, name, command)
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	for _, group := range root.Groups() {
		for _, holdsOthers := range []bool{true, false} {
			for _, command := range root.Commands() {
				if command.GroupID == group.ID && cli.IsGroup(command) == holdsOthers {
					visit(command)
				}
			}
		}
	}
	return "# Commands\n\n`make docs` writes this page from the commands' `--help`. Exit codes and output formats are in\n" +
		"[scripting.md](scripting.md).\n\n| Command | Purpose |\n|---|---|\n" + index.String() + sections.String()
}

func link(name string) string {
	return fmt.Sprintf("[%s](#%s)", name, strings.ReplaceAll(name, " ", "-"))
}

func writeSection(page io.Writer, name string, command *cobra.Command) {
	fmt.Fprintf(page, "\n## %s\n\n```text\n%s\n```\n\n", name, cli.Synopsis(command))
	fmt.Fprintln(page, wordwrap.WrapString(cli.Description(command), cli.MaxHelpWidth))
	if len(command.Aliases) > 0 {
		fmt.Fprintf(page, "\nAlso typed as `%s`.\n", strings.Join(command.Aliases, "`, `"))
	}
	if command.Example != "" {
		script := strings.TrimSpace(strings.ReplaceAll(templates.Examples(command.Example), "\n  ", "\n"))
		fmt.Fprintf(page, "\n<!-- not run: the names are made up -->\n```sh\n%s\n```\n", script)
	}
	for _, group := range cli.FlagGroups(command) {
		fmt.Fprintf(page, "\n| %s | Effect |\n|---|---|\n", group.Title)
		inCell := strings.NewReplacer("|", `\|`)
		for line := range strings.Lines(group.Flags.FlagUsages()) {
			flag, effect, _ := strings.Cut(strings.TrimSpace(line), "   ")
			fmt.Fprintf(page, "| `%s` | %s |\n", inCell.Replace(flag), inCell.Replace(strings.TrimSpace(effect)))
		}
	}
}
