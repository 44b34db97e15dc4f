package harness

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// Shell runs commands as one user. It is a value: the With methods return a changed copy.
type Shell struct {
	T       testing.TB
	Cluster *sandbox.Cluster
	User    sandbox.User
	// Kubeconfig is the path in the commands' KUBECONFIG.
	Kubeconfig string
	// Dir is the commands' working and home directory, and starts empty.
	Dir string
	// Plugin is the path of the built kubectl-ops.
	Plugin string

	namespace string
	env       []string
	stdin     string
}

func newShell(t testing.TB, cluster *sandbox.Cluster, user sandbox.User, namespace, plugin string) Shell {
	t.Helper()
	s := Shell{T: t, Cluster: cluster, Dir: t.TempDir(), Plugin: plugin, namespace: namespace, env: []string{failOnRaces(t)}}
	return s.as(user)
}

func (s Shell) as(user sandbox.User) Shell {
	s.T.Helper()
	s.User = user
	return s.withKubeconfig(s.Cluster.Kubeconfig(user.Token, s.namespace))
}

func (s Shell) withKubeconfig(config *clientcmdapi.Config) Shell {
	s.T.Helper()
	s.Kubeconfig = filepath.Join(s.T.TempDir(), "kubeconfig")
	check(s.T, clientcmd.WriteToFile(*config, s.Kubeconfig))
	return s
}

// WithKubeconfig runs commands with an edited copy of the kubeconfig.
func (s Shell) WithKubeconfig(edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) Shell {
	s.T.Helper()
	config, err := clientcmd.LoadFromFile(s.Kubeconfig)
	check(s.T, err)
	edit(config.Clusters[sandbox.KubeconfigName], config.AuthInfos[sandbox.KubeconfigName])
	return s.withKubeconfig(config)
}

// WithEnv adds or overrides environment variables, each as NAME=value.
func (s Shell) WithEnv(variables ...string) Shell {
	s.env = slices.Concat(s.env, variables)
	return s
}

// WithStdin feeds the text to each command.
func (s Shell) WithStdin(text string) Shell {
	s.stdin = text
	return s
}

// Requests returns all that the shell's user has asked of the API server.
func (s Shell) Requests() sandbox.Requests {
	s.T.Helper()
	requests, err := s.Cluster.Requests(s.User.Name)
	check(s.T, err)
	return requests
}

// Ops runs kubectl ops to its end.
func (s Shell) Ops(args ...string) *Result {
	s.T.Helper()
	return s.Start(args...).Wait()
}

// Start runs kubectl ops in the background.
func (s Shell) Start(args ...string) *Process {
	s.T.Helper()
	return s.StartInto(nil, args...)
}

// StartInto is Start with stdout and stderr on the given output, as in "2>&1 |".
func (s Shell) StartInto(output io.Writer, args ...string) *Process {
	s.T.Helper()
	cmd := s.Command("kubectl", append([]string{"ops"}, args...)...)
	cmd.Stdout, cmd.Stderr = output, output
	return s.Launch(cmd)
}

// RollArgs is the command line of a roll that expects no reboot. It has a Lease of the test's own,
// so that tests can roll side by side.
func (s Shell) RollArgs(args ...string) []string {
	return append([]string{"roll", "--lease", s.namespace + "/roll", "--expect-reboot=false"}, args...)
}

// Kubectl runs kubectl to its end.
func (s Shell) Kubectl(args ...string) *Result {
	s.T.Helper()
	return s.Run("kubectl", args...)
}

// Run runs any program to its end.
func (s Shell) Run(program string, args ...string) *Result {
	s.T.Helper()
	return s.Launch(s.Command(program, args...)).Wait()
}

// Command prepares a command for Launch. kubectl and kubeadm are the sandbox's own.
// Of the caller's environment only PATH gets through, so no other cluster is in reach.
func (s Shell) Command(program string, args ...string) *exec.Cmd {
	if program == "kubectl" || program == "kubeadm" {
		program = s.Cluster.Program(program)
	}
	path := strings.Join([]string{filepath.Dir(s.Plugin), s.Cluster.Bin, os.Getenv("PATH")}, string(os.PathListSeparator))
	cmd := exec.Command(program, args...)
	cmd.Dir = s.Dir
	cmd.Env = append([]string{"PATH=" + path, "HOME=" + s.Dir, "KUBECONFIG=" + s.Kubeconfig}, s.env...)
	if s.stdin != "" {
		cmd.Stdin = strings.NewReader(s.stdin)
	}
	return cmd
}
