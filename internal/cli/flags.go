package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
)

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
	value := choiceValue[T]{target: target}
	for _, choice := range choices {
		value.choices = append(value.choices, string(choice))
	}
	command.Flags().Var(value, name, usage)
	CompleteFlag(command, name, value.choices)
}

// CompleteFlag completes a flag with fixed words.
func CompleteFlag(command *cobra.Command, name string, words []string) {
	// This fails only for a flag that does not exist or has a completion already.
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

// ChoiceValue is a flag that takes one of the choices, in any case.
func ChoiceValue[T ~string](target *T, choices []string) pflag.Value {
	return choiceValue[T]{target, choices}
}

type choiceValue[T ~string] struct {
	target  *T
	choices []string
}

func (c choiceValue[T]) Set(text string) error {
	i := slices.IndexFunc(c.choices, func(choice string) bool { return strings.EqualFold(choice, text) })
	if i < 0 {
		return fmt.Errorf("use one of %s", strings.Join(c.choices, ", "))
	}
	*c.target = T(c.choices[i])
	return nil
}

func (c choiceValue[T]) String() string { return string(*c.target) }
func (c choiceValue[T]) Type() string   { return strings.Join(c.choices, "|") }

// SelectorValue is a flag that holds a label selector, or nil until it is given.
func SelectorValue(target *labels.Selector) pflag.Value { return selectorValue{target} }

type selectorValue struct{ target *labels.Selector }

func (s selectorValue) Set(text string) (err error) {
	*s.target, err = labels.Parse(text)
	return err
}

func (s selectorValue) String() string {
	if *s.target == nil {
		return ""
	}
	return (*s.target).String()
}

func (s selectorValue) Type() string { return "selector" }

// OutputFlags are -o and, for commands that print tables, --no-headers.
type OutputFlags struct {
	value     string
	noHeaders bool
	styles    []printers.Style
}

// AddTo adds the flags, for these styles.
func (o *OutputFlags) AddTo(command *cobra.Command, styles ...printers.Style) {
	o.styles = styles
	usages := printers.StyleUsages(styles)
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
	if err != nil {
		return printers.Format{}, exitError{ExitUsage, err}
	}
	return format, nil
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
