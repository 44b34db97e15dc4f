package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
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

// Choice parses one of the choices, in any case.
func Choice[T ~string](choices []T) func(string) (T, error) {
	return func(text string) (T, error) {
		choice := lists.Find(choices, func(choice T) bool { return strings.EqualFold(string(choice), text) })
		return choice, UsageErrorIf(choice == "", "use one of %s", strings.Join(lists.Strings(choices), ", "))
	}
}

// ListValue is a flag that takes several words, repeated or with commas, and adds what parse makes of each.
func ListValue[List ~[]T, T any](kind string, target *List, parse func(word string) (T, error)) pflag.Value {
	return FlagValue(kind, "", func(text string) error {
		for word := range strings.SplitSeq(text, ",") {
			item, err := parse(strings.TrimSpace(word))
			if err != nil {
				return err
			}
			*target = append(*target, item)
		}
		return nil
	})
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
