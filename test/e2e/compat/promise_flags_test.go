package compat_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// flag is what a script depends on. Default is empty for the zero value of any type.
type flag struct {
	Shorthand string `json:"shorthand,omitempty"`
	Default   string `json:"default,omitempty"`
}

// globalFlags is the command that lists the flags that all commands take.
const globalFlags = "options"

func TestPromiseCommandsAndFlags(t *testing.T) {
	e := harness.New(t)
	var commands map[string]map[string]flag
	e.Check(yaml.UnmarshalStrict([]byte(released(t, "flags.yaml", func() string { return recordFlags(e) })), &commands))

	// The changelog gives the upgrade step for these.
	commands["roll"]["--fail-on"], commands["roll"]["--ignore-daemonsets"] = flag{Default: "Stall"}, flag{Default: "true"}

	options := e.Run(e.Plugin, globalFlags).WantExit(0).Stdout
	for command, own := range commands {
		want := maps.Clone(commands[globalFlags])
		maps.Copy(want, own)
		got := flagsOf(e, command, options)
		for name, was := range want {
			if is, found := got[name]; !found {
				t.Errorf("%s has lost %s", command, name)
			} else if is.Default != was.Default || was.Shorthand != "" && is.Shorthand != was.Shorthand {
				t.Errorf("%s %s is %+v, and was %+v", command, name, is, was)
			}
		}
	}
}

func recordFlags(e *harness.Env) string {
	options := e.Run(e.Plugin, globalFlags).WantExit(0).Stdout
	global := flagsOf(e, globalFlags, options)
	commands := map[string]map[string]flag{globalFlags: global}
	for _, command := range []string{
		"drain", "plan", "roll", "uncordon", "version", "list-tokens", "wait-for-token", "token list",
		"tokens create", "tokens delete", "tokens describe", "tokens inspect", "tokens list", "tokens prune",
		"tokens revoke", "tokens rotate", "tokens wait",
	} {
		commands[command] = flagsOf(e, command, options)
		maps.DeleteFunc(commands[command], func(name string, _ flag) bool { _, shared := global[name]; return shared })
	}
	text, err := yaml.Marshal(commands)
	e.Check(err)
	return string(text)
}

// flagsOf takes the names from tab completion, where a shorthand follows its flag, and the
// defaults from the help.
func flagsOf(e *harness.Env, command, options string) map[string]flag {
	e.T.Helper()
	help := e.Run(e.Plugin, strings.Fields(command+" --help")...).WantExit(0).Stdout + "\n" + options
	flags, last := map[string]flag{}, ""
	for line := range strings.Lines(e.Run(e.Plugin, strings.Fields("__complete "+command+" -")...).WantExit(0).Stdout) {
		switch name := strings.Fields(line)[0]; {
		case strings.HasPrefix(name, "--"):
			last = name
			flags[name] = flag{Default: defaultOf(name, help)}
		case strings.HasPrefix(name, "-"):
			flags[last] = flag{Shorthand: name, Default: flags[last].Default}
		}
	}
	return flags
}

// defaultOf reads help in kubectl's layout, "--name=VALUE:", or in cobra's, "(default VALUE)", so
// that the layout is free to change.
func defaultOf(name, help string) string {
	const start = `(?m)^(?: {2,4}-\w, | {2,6})`
	found := regexp.MustCompile(start + name + `[ =\[\n]`).FindStringIndex(help)
	if found == nil {
		return ""
	}
	entry := help[found[1]-1:]
	if end := regexp.MustCompile(start + `--\w|\n\n`).FindStringIndex(entry); end != nil {
		entry = entry[:end[0]]
	}
	for _, layout := range []string{`^=(.*):\n`, `\(default\s+(\S+)\)\s*$`} {
		if match := regexp.MustCompile(layout).FindStringSubmatch(entry); match != nil {
			if value := strings.Trim(match[1], `'"`); !slices.Contains([]string{"", "0", "0s", "false", "[]", "none"}, value) {
				return value
			}
		}
	}
	return ""
}
