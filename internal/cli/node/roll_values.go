package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-ops/kubectl-ops/internal/child"
	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/onnode"
	"github.com/kubectl-ops/kubectl-ops/internal/roll"
)

func defaultLease() types.NamespacedName {
	return types.NamespacedName{Namespace: "kube-system", Name: "kubectl-ops-roll"}
}

func leaseValue(target *types.NamespacedName) pflag.Value {
	*target = defaultLease()
	return cli.FlagValue("namespace/name", target.String(), func(text string) error {
		target.Namespace, target.Name, _ = strings.Cut(text, "/")
		problems := append(validation.IsDNS1123Label(target.Namespace), validation.IsDNS1123Subdomain(target.Name)...)
		return cli.UsageErrorIf(len(problems) > 0, "use NAMESPACE/NAME, in lower case")
	})
}

// addChoiceFlag adds a boolean flag that may be left out.
func addChoiceFlag(flags *pflag.FlagSet, target *roll.Choice, name, usage string) {
	flags.BoolFunc(name, usage, func(text string) error {
		yes, err := strconv.ParseBool(text)
		*target = map[bool]roll.Choice{true: roll.Yes, false: roll.No}[yes]
		return err
	})
}

func (c *rollCommand) setStopAfter(text string) (err error) {
	c.request.StopAfter = text
	c.request.StopAt, err = stopTime(text, time.Now())
	return err
}

// stopTime reads a duration from now, or the next occurrence of a time of day. It is zero for never.
func stopTime(text string, now time.Time) (time.Time, error) {
	if !strings.Contains(text, ":") {
		duration, err := cli.ParseDuration(text)
		if duration == 0 {
			return time.Time{}, err
		}
		return now.Add(duration), nil
	}
	clock, err := time.Parse("15:04", text)
	if err != nil {
		return time.Time{}, errors.New("use a time of day from 00:00 to 23:59, or a duration such as 6h")
	}
	for day := now.Day(); ; day++ {
		at := time.Date(now.Year(), now.Month(), day, clock.Hour(), clock.Minute(), 0, 0, now.Location())
		if at.After(now) {
			return at, nil
		}
	}
}

// findPrograms reads the flags that name a program, and checks that these and COMMAND can be run.
func (c *rollCommand) findPrograms() error {
	r := &c.request
	return cmp.Or(
		c.findProgram("gate", &r.Gate, &c.local),
		c.findProgram("if", &r.If, r.Command.Runner),
		c.findProgram("verify", &r.Verify, r.Command.Runner),
		c.checkProgram("COMMAND", r.Command))
}

func (c *rollCommand) findProgram(name string, program *roll.Program, runner roll.Runner) error {
	if !c.Given(name) {
		return nil
	}
	args, err := splitProgram("--"+name, c.Flag(name).Value.String())
	if err != nil {
		return err
	}
	*program = roll.Program{Args: args, Runner: runner}
	return c.checkProgram("--"+name, *program)
}

func (c *rollCommand) checkProgram(role string, program roll.Program) error {
	if program.Runner == &c.local {
		return cli.CheckProgram(role, program.Args[0])
	}
	_, err := onnode.ReadScript(program.Args[0])
	return cli.UsageErrorIf(err != nil, "cannot run %s: %w", role, err)
}

// splitProgram splits the value of a flag into words, as a shell would.
func splitProgram(flag, value string) ([]string, error) {
	parser := shellwords.NewParser()
	args, err := parser.Parse(value)
	return args, cmp.Or(
		cli.UsageErrorIf(err != nil || parser.Position >= 0,
			"%s must be one program with its arguments, and its quotes must be closed; "+
				"for anything else, use sh -c '...'", flag),
		// Most likely an unset variable in a script.
		cli.UsageErrorIf(len(args) == 0, "%s is empty", flag),
		// A program that is asked about the node "$NODE_NAME" says no, and every node would be skipped.
		cli.UsageErrorIf(flag == "--if" && hasUnexpandedVariable(args),
			`--if runs without a shell, so its variables are not expanded; write --if 'sh -c "..."'`))
}

// hasUnexpandedVariable reports whether one of our variables is anywhere but in the script of a shell's -c.
func hasUnexpandedVariable(args []string) bool {
	const (
		shell = `(^|[ /])((a|ba|da|k|mk|z|fi|c|tc)?sh(\.exe)?|su( -)?( \w+)?)`
		// options are such as -eu, --login and -o pipefail.
		options = `( [-+]\w*[oO] \w+| [-+]\S+)*`
	)
	variable := regexp.MustCompile(`\$\{?NODE_`)
	scriptFollows := regexp.MustCompile(shell + options + ` -\w*c\w*` + options + `$`)
	for i, arg := range args {
		if variable.MatchString(arg) && !scriptFollows.MatchString(strings.Join(args[:i], " ")) {
			return true
		}
	}
	return false
}

// localRunner runs a roll's programs on this machine.
type localRunner struct{ pinned *cli.PinnedContext }

func (l *localRunner) Run(ctx context.Context, _ string, argv, env []string, output io.Writer) (int, error) {
	kubeconfig, err := l.pinned.Environment()
	if err != nil {
		return 0, err
	}
	err = child.Program{Args: argv, Env: slices.Concat(env, kubeconfig), Output: output, Detached: true}.Run(ctx)
	if code := child.ExitCode(err); code > 0 {
		return code, nil
	}
	return 0, err
}
