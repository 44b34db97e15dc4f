package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// execute runs a command line on a root whose only command of its own is "try".
func execute(ctx context.Context, setUp func(*Base), args ...string) (code ExitCode, stdout, stderr string) {
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	root := NewRootCommand(streams, "v1.2.3", Section{Title: "Tests", Commands: func(factory *Factory) []*cobra.Command {
		var try Base
		try.Define(factory, func([]string) error { return nil },
			&cobra.Command{Use: "try NAME [-- COMMAND]", Short: "Try it", Long: "At length.", Example: "  kubectl ops try a"})
		if setUp != nil {
			setUp(&try)
		}
		return []*cobra.Command{try.Command}
	}})
	root.SetArgs(append([]string{}, args...))
	code = root.execute(ctx, func() {})
	return code, out.String(), errOut.String()
}

func running(run func(context.Context, *Base) error) func(*Base) {
	return func(try *Base) {
		try.RunE = func(*cobra.Command, []string) error { return run(try.Context(), try) }
	}
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	for line, want := range map[string]string{
		"":                        "a command is required",
		"tyr --force":             `unknown command "tyr"; did you mean try?`,
		"help tyr":                "did you mean try?",
		"try --typo":              "unknown flag: --typo (see 'kubectl ops try --help')",
		"try -v loud":             "use a number",
		"version -o xml":          "unknown output format",
		"abcdef.0123456789abcdef": "unknown command",
	} {
		code, stdout, stderr := execute(t.Context(), nil, strings.Fields(line)...)
		if code != ExitUsage || stdout != "" || !strings.Contains(stderr, want) || strings.Contains(stderr, "0123456789abcdef") {
			t.Errorf("%q: exit %d, stdout %q, stderr %q; want %q", line, code, stdout, stderr, want)
		}
	}
}

func TestExitCodes(t *testing.T) {
	failure := errors.New("no\nway")
	interrupted, cancel := context.WithCancelCause(t.Context())
	cancel(interruptedError{syscall.SIGTERM})
	for name, c := range map[string]struct {
		ctx  context.Context
		err  error
		want ExitCode
	}{
		"a plain error":               {t.Context(), failure, ExitFailed},
		"a wrapped code":              {t.Context(), fmt.Errorf("%w", WithExitCode(ExitRefused, failure)), ExitRefused},
		"a signal outranks a code":    {interrupted, WithExitCode(ExitDeadline, failure), 143},
		"success outranks a signal":   {interrupted, nil, ExitDone},
		"a closed pipe is no failure": {t.Context(), IgnoreClosedPipe(&os.PathError{Err: syscall.EPIPE}), ExitDone},
	} {
		code, _, stderr := execute(c.ctx, running(func(context.Context, *Base) error { return c.err }), "try")
		if code != c.want || (c.err != nil) != (stderr == `error: no\nway`+"\n") {
			t.Errorf("%s: exit %d with %q, want %d", name, code, stderr, c.want)
		}
	}
}

func TestWithDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for timeout, want := range map[time.Duration]ExitCode{0: ExitFailed, time.Hour: ExitFailed, time.Second: ExitDeadline} {
			code, _, stderr := execute(t.Context(), running(func(_ context.Context, try *Base) error {
				try.Timeout = timeout
				return try.WithDeadline(func(ctx context.Context) error {
					return errors.Join(kube.Sleep(ctx, time.Minute), errors.New("failed"))
				})
			}), "try")
			if code != want || strings.Contains(stderr, "timed out after 1s") != (want == ExitDeadline) {
				t.Errorf("--timeout %s: exit %d with %q, want %d", timeout, code, stderr, want)
			}
		}
	})
}

func TestHelpLeadsWithExamplesAndGroupsFlags(t *testing.T) {
	_, help, _ := execute(t.Context(), func(command *Base) {
		for _, name := range []string{"a", "b", "c", "rest"} {
			command.Flags().Bool(name, false, "Sets "+name)
		}
		command.GroupFlags("Waiting", "c")
		command.GroupFlags("Eviction", "a", "of-another-command")
		command.GroupFlags("Waiting", "b")
	}, "try", "--help")
	const want = `Try it.

Usage:
  kubectl ops try NAME [flags] [-- COMMAND]

Examples:
  kubectl ops try a

At length.

Waiting Flags:
      --c   Sets c
      --b   Sets b

Eviction Flags:
      --a   Sets a

Other Flags:
      --rest   Sets rest

Run "kubectl ops options" for --context, -n, --as and the other connection flags.
`
	if help != want {
		t.Errorf("got\n%s", help)
	}
}

func TestDryRunFlag(t *testing.T) {
	for flag, want := range map[string]kube.DryRun{
		"--":               kube.DryRunNone,
		"--dry-run":        kube.DryRunClient,
		"--dry-run=SERVER": kube.DryRunServer,
		"--dry-run=true":   kube.DryRunClient,
		"--dry-run=False":  kube.DryRunNone,
		"--dry-run=maybe":  "",
	} {
		var got kube.DryRun
		code, _, stderr := execute(t.Context(), func(command *Base) { command.AddDryRunFlag(&got) }, "try", flag)
		if want == "" && code != ExitUsage || want != "" && (got != want || code != ExitDone) {
			t.Errorf("%s: got %q, exit %d, %q", flag, got, code, stderr)
		}
	}
}

// connect makes a client from a kubeconfig and flags. No request is sent.
func connect(t *testing.T, kubeconfig string, flags ...string) (client *kube.Client, code ExitCode, stderr string) {
	t.Helper()
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	code, _, stderr = execute(t.Context(), running(func(_ context.Context, factory *Base) (err error) {
		client, err = factory.Connect()
		return err
	}), append([]string{"try", "--kubeconfig", path}, flags...)...)
	return client, code, stderr
}

const testKubeconfig = `
current-context: work
contexts:
- {name: work, context: {cluster: prod, user: me}}
- {name: torn, context: {cluster: removed}}
clusters: [{name: prod, cluster: {server: "https://cluster.invalid"}}]
users: [{name: me, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: login, interactiveMode: Never}}}]`

func TestConnectAppliesTheFlags(t *testing.T) {
	client, _, stderr := connect(t, testKubeconfig, "--as=ann", "--as-group=ops", "--as-user-extra=a=b=c", "--request-timeout=7")
	if client == nil {
		t.Fatal(stderr)
	}
	if got := fmt.Sprint(client.Config.Host, client.Config.Impersonate, client.Config.Timeout); got != "https://cluster.invalid{ann  [ops] map[a:[b=c]]} 7s" {
		t.Errorf("got %s", got)
	}
}

func TestConnectRefuses(t *testing.T) {
	for _, c := range []struct {
		kubeconfig, flag, want string
		code                   ExitCode
	}{
		{"", "--", "no cluster is configured", ExitFailed},
		{"{", "--", "cannot load the kubeconfig", ExitFailed},
		{testKubeconfig, "--context=torn", `no server for cluster "removed"`, ExitFailed},
		{testKubeconfig, "--as-group=ops", "need --as", ExitUsage},
		{testKubeconfig, "--request-timeout=soon", "invalid --request-timeout", ExitUsage},
	} {
		if _, code, stderr := connect(t, c.kubeconfig, c.flag); code != c.code || !strings.Contains(stderr, c.want) {
			t.Errorf("%s: exit %d with %q, want %d with %q", c.flag, code, stderr, c.code, c.want)
		}
	}
}
