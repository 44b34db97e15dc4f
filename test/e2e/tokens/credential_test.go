package tokens_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// No command may leave its user with fewer working credentials than intended.

func TestRotateKeepsTheKindOfItsFile(t *testing.T) {
	e := newEnv(t)
	_, gateway := e.behindGateway()
	e.WriteFile("gateway.crt", string(gateway.CertificateAuthorityData))
	e.tokens("create", e.typeArgs("bound", "--name=deploy", "-o=kubeconfig", "--output-file=config", "--kubeconfig-server", gateway.Server, "--kubeconfig-ca=gateway.crt")...).WantExit(0)
	e.Kubectl("--kubeconfig=config", "config", "set-credentials", "me", "--token=my-own").WantExit(0)

	e.tokens("rotate", "deploy", "--output-file=config", noWait).WantExit(0)
	harness.Equal(t, "it kept the address and the other user", strings.Contains(e.ReadFile("config"), gateway.Server) && strings.Contains(e.ReadFile("config"), "my-own"), true)
	e.pasting(e.ReadFile("config")).tokens("inspect", "--exit-code").WantExit(3)
	e.wantWorkingKubeconfig("config")

	before, stored := e.ReadFile("config"), e.stored()
	e.tokens("rotate", "deploy", "--output-file=config", "-o=token").WantExit(3).WantStderr("leave out -o")
	e.tokens("create", "ci", "--output-file=config").WantExit(3).WantStderr("other credentials")
	e.WriteFile("job.env", "TOKEN="+e.request("ci", nil)+"\nOTHER=1\n")
	e.tokens("rotate", "deploy", "--output-file=job.env").WantExit(3).WantStderr("more than a token")
	e.WriteFile("encoded", base64.StdEncoding.EncodeToString([]byte(e.request("ci", nil))))
	e.tokens("rotate", "deploy", "--output-file=encoded").WantExit(3).WantStderr("encoded one")
	harness.Equal(t, "the file", e.ReadFile("config"), before)
	e.wantStored(stored...)
}

func TestOwnCredentialsAreOverwrittenOnlyByTheirSuccessor(t *testing.T) {
	e := newEnv(t)
	e.Check(os.Symlink(e.Kubeconfig, filepath.Join(e.Dir, "link")))
	e.addLegacy(e.legacySecret("other", "ci"))
	e.tokens("create", "ci", "-o=kubeconfig", "--output-file", e.Kubeconfig).WantExit(3).WantStderr("own credentials")
	e.tokens("wait", "other", "-o=kubeconfig", "--output-file=link").WantExit(3).WantStderr("own credentials")

	e.tokens("create", "--name=self", "--clusterrole=cluster-admin", "-o=kubeconfig", "--output-file=config").WantExit(0)
	self := shell{e.WithEnv("KUBECONFIG=config")}
	self.tokens("rotate", "other", "-n", e.Namespace, "-o=kubeconfig", "--output-file=config").WantExit(3).WantStderr("own credentials")
	self.tokens("rotate", "self", "-n", e.Namespace, "--output-file=config").WantExit(0)
	self.base.Kubectl("get", "pods").WantExit(0)
}

func TestAddressIsPrintedWithItsOwnCA(t *testing.T) {
	e := newEnv(t)
	behind, gateway := e.behindGateway()
	behind.tokens("create", "ci", "-o=kubeconfig", "--output-file=direct", "--kubeconfig-server", e.Cluster.Server).WantExit(0).WantNo("Warning")
	e.wantWorkingKubeconfig("direct")
	behind.tokens("create", "ci", "-o=kubeconfig", "--kubeconfig-server", e.RefusingServer()).WantExit(0).
		WantStdout(base64.StdEncoding.EncodeToString(e.Cluster.CA)).WantStderr("cannot be reached")

	// Nothing in the cluster has the gateway's CA.
	made := e.create(e.typeArgs("bound")...)
	e.WriteFile("cluster.crt", string(e.Cluster.CA))
	e.tokens("rotate", made.Name, "-o=kubeconfig", "--kubeconfig-server", gateway.Server).WantExit(3).WantStderr("--kubeconfig-ca")
	e.tokens("rotate", made.Name, "-o=kubeconfig", "--kubeconfig-server", gateway.Server, "--kubeconfig-ca=cluster.crt").WantExit(3)
	e.wantStored(made.Name)
}

func TestJoinCommandNamesAnAddressThatANodeCanUse(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bootstrap")...)
	behind, _ := e.behindGateway()
	inPod := shell{e.WithEnv("KUBERNETES_SERVICE_HOST=localhost").WithKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.Server = strings.Replace(cluster.Server, "127.0.0.1", "localhost", 1)
	})}
	for _, s := range []shell{behind, inPod} {
		harness.Equal(t, "the command", s.tokens("wait", made.ID, "-o=join-command").WantExit(0).Stdout, made.JoinCommand+" \n")
	}
	inPod.tokens("create", "ci", "-o=kubeconfig").WantExit(0).WantStderr("only pods can reach")
}

func TestPodTemplatesCountAsUsers(t *testing.T) {
	e := newEnv(t)
	e.addLegacy(e.legacySecret("nightly", "ci"))
	pod := corev1.PodTemplateSpec{ObjectMeta: e.meta(""), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "app"}}}}
	mounting("nightly")(&pod.Spec)
	e.Add(&appsv1.Deployment{ObjectMeta: e.meta("idle"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: pod}})
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	e.Add(&batchv1.CronJob{ObjectMeta: e.meta("backup"), Spec: batchv1.CronJobSpec{
		Schedule: "@yearly", Suspend: new(true), JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: pod}},
	}})

	e.tokens("describe", "nightly").WantExit(0).WantStdout("Used by:       cronjob/backup", "deployment/idle")
	e.tokens("describe", "nightly", "-o=jsonpath={.workloads[*].kind}").WantExit(0).WantStdout("CronJob Deployment")
	e.tokens("rotate", "nightly").WantExit(3).WantStderr("cronjob/backup, deployment/idle;")
	e.tokens("revoke", "-l", e.mine).WantExit(3).WantStderr("cronjob/backup")
	e.wantStored("nightly")

	mayNotListWorkloads := shell{e.WithRights().Grant(e.Namespace, harness.Rule("*", "secrets"), harness.Rule("*", "serviceaccounts"), harness.Rule("list", "pods"))}
	harness.Equal(t, "warnings", len(mayNotListWorkloads.tokens("revoke", "nightly", "-n", e.Namespace, noWait).WantExit(0).Lines("Warning", "workload")), 1)
}

func TestRotateMigratesALegacyTokenWithoutItsOwnersLabels(t *testing.T) {
	e := newEnv(t)
	old := e.legacySecret("manifest", "ci")
	maps.Copy(old.Labels, map[string]string{
		"app.kubernetes.io/instance": "shop", "app.kubernetes.io/managed-by": "Helm", "kustomize.toolkit.fluxcd.io/name": "shop", "app.kubernetes.io/name": "ci",
	})
	e.addLegacy(old)
	e.tokens("rotate", "manifest", "--ttl=1d").WantExit(2).WantStderr("--type bound")
	first := e.rotate("manifest", "--ttl=1d", "--type=bound", "--keep-previous")
	harness.Equal(t, "type and lifetime", fmt.Sprint(first.Type, first.Expires.Sub(first.Created).Round(time.Hour)), "bound24h0m0s")
	harness.SameItems(t, "labels", slices.Collect(maps.Keys(e.secret(first.Name).Labels)), []string{"test", "app.kubernetes.io/name", "kubectl-ops/origin", "kubectl-ops/series"})

	// This hint works too, and the chain of rotations holds across the types.
	e.tokens("rotate", first.Name, "--ttl=never").WantExit(2).WantStderr("--type legacy")
	e.tokens("rotate", first.Name, "--ttl=never", "--type=legacy").WantExit(3).WantStderr("secret/manifest", "next sync")
	e.patchSecret("manifest", `{"metadata":{"labels":null}}`)
	e.wantStored(e.rotate(first.Name, "--ttl=never", "--type=legacy").Name)
	harness.Equal(t, "the first Secret stays", e.secret("manifest") != nil, false)
}

func TestRotateIfExpiresWithin(t *testing.T) {
	e := newEnv(t)
	made := e.create(e.typeArgs("bound", "--name=deploy", "--ttl=1d")...)
	harness.Equal(t, "stdout", e.tokens("rotate", "deploy", "--if-expires-within=1h", "--", "false").WantExit(0).WantStderr("nothing to rotate").Stdout, "")
	e.wantStored(made.Name)
	e.wantStored(e.rotate("deploy", "--if-expires-within=2d").Name)
}

func TestTokenStandsApartInALogOfBothStreams(t *testing.T) {
	e := newEnv(t)
	for _, command := range []string{"create ci --name=deploy", "rotate deploy " + noWait, "create ci -o 'jsonpath={.token}'"} {
		first, _, _ := strings.Cut(e.Run("sh", "-c", "kubectl ops tokens "+command+" 2>&1").WantExit(0).Stdout, "\n")
		e.wantAccepted(first, true)
	}
}

func TestCreateWithAGeneratedValueForAControlPlane(t *testing.T) {
	e := newEnv(t)
	generated := e.WithEnv("KUBECONFIG=missing").Ops("tokens", "generate").WantExit(0).Stdout
	value, key := strings.TrimSpace(generated), strings.Repeat("0f", 32)
	e.WriteFile("key", "\ufeff"+key+"\r\n")
	args := e.typeArgs("bootstrap", "--token-stdin", "-o=join-command", "--certificate-key-file=key")
	ours := e.pasting(generated).tokens("create", args...).WantExit(0).Stdout
	e.wantAccepted(value, true)
	theirs := e.Run("kubeadm", "token", "create", "--print-join-command", "--certificate-key", key, "--kubeconfig", e.Kubeconfig).WantExit(0).Stdout
	harness.Equal(t, "the command", ours, strings.Replace(theirs, strings.Fields(theirs)[4], value, 1))

	e.pasting(generated).tokens("create", args...).WantExit(3).WantStderr("exists already")
	e.pasting(e.request("ci", nil)).tokens("create", args...).WantExit(1).WantStderr("one bootstrap token")
	e.wantStored("bootstrap-token-" + value[:6])
}

func TestCreatePrintsANameOrATemplate(t *testing.T) {
	e := newEnv(t)
	name := e.tokens("create", e.typeArgs("bound", "-o=name", "--output-file=f")...).WantExit(0).WantNo("Warning").Stdout
	harness.Equal(t, "stdout", name, "secret/"+e.stored()[0]+"\n")
	e.wantAccepted(e.ReadFile("f"), true)
	e.tokens("create", e.typeArgs("bound", "-o=go-template={{index .kind 99}}")...).WantExit(1).WantStderr("nothing was left behind")
	e.wantAccepted(e.tokens("create", "ci", "-o=go-template={{.token}}").WantExit(0).Stdout, true)
}

func TestRevokeBySelector(t *testing.T) {
	e, elsewhere := newEnv(t), withAccount(harness.Shared(t))
	e.create(e.typeArgs("legacy")...)
	bootstrap, far, unlabelled := e.create(e.typeArgs("bootstrap")...), elsewhere.create(e.typeArgs("bound")...), e.create("ci")
	e.Add(&corev1.Secret{ObjectMeta: e.meta("password")})
	e.tokens("revoke", "-l", e.mine, "-n", e.Namespace, noWait).WantExit(0)
	e.wantStored(bootstrap.Name, far.Name, "password")
	e.tokens("revoke", "-l", e.mine, "-A", noWait).WantExit(0).WantStdout(far.Name + " revoked in namespace " + far.Namespace + "\n")
	e.wantStored("password")
	harness.Equal(t, "the other token stays", e.secret(unlabelled.Name) != nil, true)
	e.tokens("revoke", "-l", e.mine, "-A").WantExit(0).WantStderr("no token matches")
}
