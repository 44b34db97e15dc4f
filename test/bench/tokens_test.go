package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// BenchmarkTokensList lists at several sizes, to show how time, memory and requests grow.
func BenchmarkTokensList(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	// The signer would sign it anew for every token, and take a core from the contestants.
	e.Check(e.Client.CoreV1().ConfigMaps(metav1.NamespacePublic).Delete(b.Context(), "cluster-info", metav1.DeleteOptions{}))

	made := 0
	for _, count := range []int{size(1000, 20), size(5000, 100), size(10000, 200)} {
		addBootstrapTokens(e, made, count)
		made = count
		printTable(b, fmt.Sprintf("Tokens: list %d bootstrap tokens", count),
			measureList(b, e, count, benchTokenMark, "kubectl", "ops", "tokens", "list"),
			measureList(b, e, count, benchTokenMark, "kubeadm", "token", "list"),
			measureList(b, e, count, benchTokenMark, "kubectl", "get", "secrets", "-A"),
		)
	}
}

// benchTokenMark is in every contestant's row for a token: in its name, or in its group.
const benchTokenMark = "bootstrap"

// addBootstrapTokens adds what `kubeadm token create` would.
func addBootstrapTokens(e *harness.Env, from, to int) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := from; i < to; i++ {
		id := fmt.Sprintf("%06d", i)
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
			Type:       corev1.SecretTypeBootstrapToken,
			StringData: map[string]string{
				"token-id":                       id,
				"token-secret":                   rand.String(16),
				"expiration":                     time.Now().Add(24 * time.Hour).UTC().Format(time.RFC3339),
				"usage-bootstrap-authentication": "true",
				"usage-bootstrap-signing":        "true",
				"auth-extra-groups":              "system:bootstrappers:kubeadm:default-node-token",
			},
		}
		group.Go(func() error {
			_, err := e.Client.CoreV1().Secrets(metav1.NamespaceSystem).Create(e.T.Context(), secret, metav1.CreateOptions{})
			return err
		})
	}
	e.Check(group.Wait())
}

// BenchmarkTokensWait measures from the moment that a watch of our own sees the token
// controller fill a Secret to the moment that the waiting command has exited.
func BenchmarkTokensWait(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	rounds := size(21, 3)
	contestants := [][]string{{"ops", "tokens", "wait"}, {"wait", "--for=jsonpath={.data.token}"}}
	delays := make([][]time.Duration, len(contestants))
	for range rounds {
		for i, args := range contestants {
			delays[i] = append(delays[i], waitDelay(e, args))
		}
	}

	table := printers.Table{Headers: []string{"CONTESTANT", "MEDIAN", "RATIO", "SLOWEST"}}
	for i, args := range contestants {
		slices.Sort(delays[i])
		middle := delays[i][rounds/2]
		table.Rows = append(table.Rows, []string{
			"kubectl " + strings.Join(args, " "),
			middle.Round(100 * time.Microsecond).String(),
			fmt.Sprintf("%.2fx", middle.Seconds()/delays[0][rounds/2].Seconds()),
			delays[i][rounds-1].Round(100 * time.Microsecond).String(),
		})
	}
	fmt.Printf("\nTokens: from a legacy Secret being filled to the wait's exit, %d rounds\n", rounds)
	e.Check(table.Print(os.Stdout, false))
	fmt.Println()
}

func waitDelay(e *harness.Env, args []string) time.Duration {
	ctx, secrets, name := e.T.Context(), e.Client.CoreV1().Secrets(e.Namespace), "token-"+rand.String(8)
	// kubectl wait needs the Secret to exist. At the size limit, the controller cannot fill it yet.
	secret := harness.LegacySecret(name, "default")
	secret.Data = map[string][]byte{"ballast": make([]byte, corev1.MaxSecretSize)}
	e.Add(secret)
	watches := len(e.Requests().To("watch", "secrets"))
	waiting := e.Launch(e.Command("kubectl", slices.Concat(args, []string{"secret/" + name, "--timeout=5m"})...))
	e.Eventually("its watch", func() bool { return len(e.Requests().To("watch", "secrets")) > watches })
	// No condition shows that the controller has given up and the contestant has gone idle.
	time.Sleep(time.Second)

	watcher, err := secrets.Watch(ctx, metav1.SingleObject(secret.ObjectMeta))
	e.Check(err)
	_, err = secrets.Patch(ctx, name, types.MergePatchType, []byte(`{"data":{"ballast":null}}`), metav1.PatchOptions{})
	e.Check(err)
	_, err = watchtools.UntilWithoutRetry(ctx, watcher, func(event watch.Event) (bool, error) {
		seen, ok := event.Object.(*corev1.Secret)
		return ok && len(seen.Data[corev1.ServiceAccountTokenKey]) > 0, nil
	})
	e.Check(err)
	filled := time.Now()
	waiting.Wait().WantExit(0)
	return time.Since(filled)
}

// BenchmarkTokensAccess lists as many tokens as BenchmarkTokensList, with their access.
func BenchmarkTokensAccess(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	e.Check(e.Client.CoreV1().ConfigMaps(metav1.NamespacePublic).Delete(b.Context(), "cluster-info", metav1.DeleteOptions{}))
	count, bindings := size(10000, 200), size(2000, 40)
	addBootstrapTokens(e, 0, count)
	// Each binding has a Role of its own, and gives it to five tokens.
	var group errgroup.Group
	group.SetLimit(16)
	for i := range bindings {
		meta := metav1.ObjectMeta{Name: fmt.Sprint("team-", i)}
		role := &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{harness.Rule("get,list,watch", "pods"), harness.Rule("get,update", "deployments.apps")}}
		binding := &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}}
		for id := i; id < count; id += bindings {
			binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.UserKind, Name: fmt.Sprintf("system:bootstrap:%06d", id)})
		}
		group.Go(func() error {
			_, roleErr := e.Client.RbacV1().Roles(e.Namespace).Create(b.Context(), role, metav1.CreateOptions{})
			_, err := e.Client.RbacV1().RoleBindings(e.Namespace).Create(b.Context(), binding, metav1.CreateOptions{})
			return errors.Join(roleErr, err)
		})
	}
	e.Check(group.Wait())
	printTable(b, fmt.Sprintf("Tokens: list %d bootstrap tokens, with %d bindings", count, bindings),
		measureList(b, e, count, benchTokenMark, "kubectl", "ops", "tokens", "list"),
		measureList(b, e, count, " Write", "kubectl", "ops", "tokens", "list", "--access"),
		measureList(b, e, count, benchTokenMark, "kubeadm", "token", "list"),
	)
}

// measureList measures a command that must print the mark on count lines.
func measureList(b *testing.B, e *harness.Env, count int, mark string, command ...string) measurement {
	name := strings.Join(command, " ")
	run := func() measurement {
		m := measure(e.Shell, command[0], slices.Concat(command[1:], []string{"--kubeconfig", e.Kubeconfig})...)
		harness.Equal(b, name+": lines", len(m.output.Lines(mark)), count)
		return m
	}
	reload(e, e.Plugin)
	run() // warms kubectl's discovery cache
	return median(b, name, run)
}

// BenchmarkTokensExec compares exec with the script that it replaces.
func BenchmarkTokensExec(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	reload(e, e.Plugin)
	const script = `kubectl create serviceaccount job && kubectl create rolebinding job --clusterrole edit --serviceaccount "$0:job" &&
		TOKEN=$(kubectl create token job --duration 10m) && true && kubectl delete rolebinding/job serviceaccount/job`
	contestant := func(name, program string, args ...string) measurement {
		run := func() measurement { return measure(e.Shell, program, args...) }
		run()
		return median(b, name, run)
	}
	printTable(b, "Tokens: run true with a temporary token",
		contestant("kubectl ops tokens exec --clusterrole edit", "kubectl", "ops", "tokens", "exec", "--clusterrole", "edit", "--", "true"),
		contestant("kubectl ops tokens exec default", "kubectl", "ops", "tokens", "exec", "default", "--", "true"),
		contestant("a script of kubectl commands", "sh", "-c", script, e.Namespace),
	)
}

// BenchmarkTokensSearch searches a log of the largest size for the token on its last line.
func BenchmarkTokensSearch(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	value := e.Ops("tokens", "create", "default").WantExit(0).Stdout
	const line = "2030-01-01T09:00:00.123Z pulled registry.example/shop/web@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08 in 1.2s\n"
	megabytes := size(100, 2)
	e.Check(os.WriteFile(filepath.Join(e.Dir, "log"), []byte(strings.Repeat(line, (megabytes<<20-len(value))/len(line))+value), 0o600))
	e.Run("sh", "-c", "gzip -1 <log >log.gz").WantExit(0)
	searcher := func(command string) measurement {
		return median(b, command, func() measurement {
			m := measure(e.Shell, "sh", "-c", command)
			harness.Equal(b, command+": found it", m.output.Stdout != "", true)
			return m
		})
	}
	const grep = `grep -cE 'eyJ[[:alnum:]_-]+[.]|[a-z0-9]{6}[.][a-z0-9]{16}'`
	printTable(b, fmt.Sprintf("Tokens: search a log of %d MiB", megabytes),
		searcher("exec kubectl ops tokens inspect log"), searcher("exec "+grep+" log"))
	printTable(b, "Tokens: search the same log, gzipped",
		searcher("exec kubectl ops tokens inspect log.gz"), searcher("gzip -d <log.gz | "+grep))
}

// BenchmarkTokensAudit prints a document in which every token repeats every binding.
func BenchmarkTokensAudit(b *testing.B) {
	e := harness.Private(b, sandbox.Options{})
	e.Check(e.Client.CoreV1().ConfigMaps(metav1.NamespacePublic).Delete(b.Context(), "cluster-info", metav1.DeleteOptions{}))
	count, bindings := size(1000, 20), size(500, 10)
	addBootstrapTokens(e, 0, count)
	for i := range bindings {
		_, err := e.Client.RbacV1().ClusterRoleBindings().Create(b.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("everyone-", i)},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:authenticated"}},
		}, metav1.CreateOptions{})
		e.Check(err)
	}
	const command = "kubectl ops tokens list -A --access -o json"
	printTable(b, fmt.Sprintf("Tokens: list %d tokens, each with %d bindings of its group", count, bindings),
		median(b, command, func() measurement {
			m := measure(e.Shell, "sh", "-c", "exec "+command+" >list.json")
			printed := e.Run("grep", "-c", "everyone-", "list.json").Stdout
			harness.Equal(b, "bindings printed", printed, fmt.Sprintln(count*bindings))
			return m
		}))
}
