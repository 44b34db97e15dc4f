package node

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/roll"
)

// limitValue is the --max-unavailable flag.
type limitValue struct{ *roll.Limit }

func (l limitValue) Set(text string) (err error) {
	*l.Limit, err = roll.ParseLimit(text)
	return err
}

func (l limitValue) Type() string { return "N|N%" }

func defaultLease() types.NamespacedName {
	return types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "kubectl-ops-roll"}
}

// leaseValue is the --lease flag.
type leaseValue struct{ *types.NamespacedName }

func (l leaseValue) Set(text string) error {
	namespace, name, _ := strings.Cut(text, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("use NAMESPACE/NAME, in lower case")
	}
	l.Namespace, l.Name = namespace, name
	return nil
}

func (l leaseValue) Type() string { return "namespace/name" }

// choiceValue is a boolean flag that may be left out.
type choiceValue struct{ *roll.Choice }

func addChoiceFlag(flags *pflag.FlagSet, target *roll.Choice, name, usage string) {
	flags.VarPF(choiceValue{target}, name, "", usage).NoOptDefVal = "true"
}

func (c choiceValue) Set(text string) error {
	yes, err := strconv.ParseBool(text)
	*c.Choice = map[bool]roll.Choice{true: roll.Yes, false: roll.No}[yes]
	return err
}

func (c choiceValue) String() string { return strconv.FormatBool(*c.Choice == roll.Yes) }
func (c choiceValue) Type() string   { return "bool" }

// stopValue is the --stop-after flag.
type stopValue struct{ *roll.Request }

func (s stopValue) Set(text string) (err error) {
	s.StopAfter = text
	s.StopAt, err = stopTime(text, time.Now())
	return err
}

func (s stopValue) String() string { return s.StopAfter }
func (s stopValue) Type() string   { return "duration|HH:MM" }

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
		if at := time.Date(now.Year(), now.Month(), day, clock.Hour(), clock.Minute(), 0, 0, now.Location()); at.After(now) {
			return at, nil
		}
	}
}

// splitProgram splits the value of a flag into words, as a shell would.
func splitProgram(flag, value string) ([]string, error) {
	parser := shellwords.NewParser()
	args, err := parser.Parse(value)
	switch {
	case err != nil || parser.Position >= 0:
		return nil, cli.UsageErrorf("%s must be one program with its arguments, and its quotes must be closed; "+
			"for anything else, use sh -c '...'", flag)
	case len(args) == 0:
		// Most likely an unset variable in a script.
		return nil, cli.UsageErrorf("%s is empty", flag)
	// A program that is asked about the node "$NODE_NAME" says no, and every node would be skipped.
	case flag == "--if" && regexp.MustCompile(`\$\{?NODE_`).MatchString(value) && !slices.ContainsFunc(args, isShellFlag):
		return nil, cli.UsageErrorf(`--if runs without a shell, so its variables are not expanded; write --if 'sh -c "..."'`)
	}
	return args, nil
}

// isShellFlag matches -c, and its like in bash -ec.
func isShellFlag(arg string) bool { return regexp.MustCompile(`^-[a-z]*c$`).MatchString(arg) }
