package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// flagValue is a flag that shows the text that it was last given.
type flagValue struct {
	kind, text string
	set        func(string) error
}

func (v *flagValue) Set(text string) error {
	v.text = text
	return v.set(text)
}

func (v *flagValue) String() string { return v.text }
func (v *flagValue) Type() string   { return v.kind }

// FlagValue is a flag that calls set for each value. The help shows its kind and its default.
func FlagValue(kind, byDefault string, set func(string) error) pflag.Value {
	return &flagValue{kind, byDefault, set}
}

// ParsedValue is a flag that puts what parse returns in the target, whose present value is the default.
func ParsedValue[T any](kind string, target *T, parse func(string) (T, error)) pflag.Value {
	byDefault := fmt.Sprint(*target)
	if byDefault == "0s" {
		byDefault = "" // the help shows no default that is zero
	}
	return FlagValue(kind, byDefault, func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
}

// DurationValue is a flag read by ParseDuration.
func DurationValue(target *time.Duration) pflag.Value {
	return ParsedValue("duration", target, ParseDuration)
}

// SelectorValue is a flag that holds a label selector, or nil until it is given.
func SelectorValue(target *labels.Selector) pflag.Value {
	return ParsedValue("selector", target, func(text string) (labels.Selector, error) { return labels.Parse(text) })
}

// ChoiceValue is a flag that takes one of the choices, in any case.
func ChoiceValue[T ~string](target *T, choices []string) pflag.Value {
	return ParsedValue(strings.Join(choices, "|"), target, func(text string) (T, error) {
		for _, choice := range choices {
			if strings.EqualFold(choice, text) {
				return T(choice), nil
			}
		}
		return "", fmt.Errorf("use one of %s", strings.Join(choices, ", "))
	})
}

// AddTimeoutFlag adds --timeout, whose default is the target's present value.
func AddTimeoutFlag(command *cobra.Command, target *time.Duration) {
	command.Flags().Var(DurationValue(target), "timeout", "One deadline for the whole command; 0 means none")
}

// AddDryRunFlag adds --dry-run.
func AddDryRunFlag(command *cobra.Command, target *kube.DryRun) {
	*target = kube.DryRunNone
	AddChoiceFlag(command, target, "dry-run", "Change nothing; the `mode` server also tries each change",
		kube.DryRunNone, kube.DryRunClient, kube.DryRunServer)
	flag := command.Flags().Lookup("dry-run")
	flag.NoOptDefVal, flag.Value = string(kube.DryRunClient), dryRunValue{flag.Value}
}

// dryRunValue also takes the booleans that kubectl still does.
type dryRunValue struct{ pflag.Value }

func (d dryRunValue) Set(text string) error {
	if on, err := strconv.ParseBool(text); err == nil {
		text = string(map[bool]kube.DryRun{true: kube.DryRunClient, false: kube.DryRunNone}[on])
	}
	return d.Value.Set(text)
}

// AddChoiceFlag adds a flag that takes one of a few words, in any case, and completes them.
func AddChoiceFlag[T ~string](command *cobra.Command, target *T, name, usage string, choices ...T) {
	words := report.Each(choices, func(choice T) string { return string(choice) })
	command.Flags().Var(ChoiceValue(target, words), name, usage)
	CompleteFlag(command, name, words)
}

// maxVerbosity stops short of level 8, where client-go logs bodies and so the values of Secrets.
const maxVerbosity = 7

func addVerbosityFlag(set *pflag.FlagSet) {
	// Unasked, client-go's own log lines would repeat errors that we explain or retry.
	klog.SetLogger(logr.Discard())
	set.VarP(FlagValue("level", "0", setVerbosity), "v", "v",
		"Log level: 6 shows each request, 7 its headers. Bodies are never logged")
}

func setVerbosity(text string) error {
	level, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return errors.New("use a number from 0 to 9")
	}
	if level > 0 {
		klog.ClearLogger()
	}
	// Setting any Level sets klog's own.
	return new(klog.Level).Set(fmt.Sprint(min(level, maxVerbosity)))
}

// OutputFlags are -o and, for commands that print tables, --no-headers.
type OutputFlags struct {
	value     string
	noHeaders bool
	styles    []printers.Style
}

// AddTo adds the flags, for these styles.
func (o *OutputFlags) AddTo(command *cobra.Command, styles ...printers.Style) {
	o.styles = styles
	usages := report.Each(styles, printers.Style.Usage)
	command.Flags().StringVarP(&o.value, "output", "o", "", "Output format: "+strings.Join(usages, ", "))
	CompleteFlag(command, "output", usages)
	if slices.Contains(styles, printers.CustomColumns) {
		command.Flags().BoolVar(&o.noHeaders, "no-headers", false, "Leave out the headers of tables")
	}
}

// Given reports whether -o was passed.
func (o *OutputFlags) Given() bool { return o.value != "" }

// Format parses the flags.
func (o *OutputFlags) Format() (printers.Format, error) {
	format, err := printers.ParseFormat(o.value, o.noHeaders, o.styles)
	return format, WithExitCode(ExitUsage, err)
}

// OneValueOnly is for a flag that narrows a scope. Repeated, it would silently keep only its last value.
func OneValueOnly(flag *pflag.Flag) { flag.Value = &oneValue{Value: flag.Value} }

type oneValue struct {
	pflag.Value
	given *string
}

func (o *oneValue) Set(text string) error {
	if o.given != nil && *o.given != text {
		return errors.New("give this flag only once")
	}
	o.given = &text
	return o.Value.Set(text)
}
