package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-ops/kubectl-ops/test/provision"
)

func (s *Sandbox) etcdURL() string { return fmt.Sprintf("http://127.0.0.1:%d", s.ports.etcd) }

func (s *Sandbox) etcdFlags() []string {
	peer := fmt.Sprintf("http://127.0.0.1:%d", s.ports.etcdPeer)
	return []string{
		"--data-dir=" + s.path("etcd"),
		"--listen-client-urls=" + s.etcdURL(),
		"--advertise-client-urls=" + s.etcdURL(),
		"--listen-peer-urls=" + peer,
		"--initial-advertise-peer-urls=" + peer,
		"--initial-cluster=default=" + peer,
		"--unsafe-no-fsync",
	}
}

func (s *Sandbox) apiServerFlags() []string {
	return append([]string{
		"--etcd-servers=" + s.etcdURL(),
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		fmt.Sprintf("--secure-port=%d", s.ports.apiServer),
		// The default reconciler rejects a loopback address.
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + s.path(servingCertFile),
		"--tls-private-key-file=" + s.path(keyFile),
		"--token-auth-file=" + s.path(tokensFile),
		"--authorization-mode=RBAC",
		"--allow-privileged",
		"--enable-bootstrap-token-auth",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + s.path(keyFile),
		"--service-account-signing-key-file=" + s.path(keyFile),
		"--audit-policy-file=" + s.path(auditPolicyFile),
		"--audit-log-path=" + s.path(auditLogFile),
		// Nodes are born ready here, so they need no not-ready taint for their first moment.
		"--disable-admission-plugins=TaintNodesByCondition",
	}, s.options.APIServerFlags...)
}

// versionFlags turns streamed lists off where etcd cannot serve them. With them on,
// the server treats kwok's watches as such and fails them, and pods lag by up to a minute.
func versionFlags(p *provision.Provisioner) []string {
	kubernetes, err := version.ParseGeneric(p.KubernetesVersion)
	if err == nil && kubernetes.Minor() >= 32 && strings.HasPrefix(p.EtcdVersion, "3.4.") {
		return []string{"--feature-gates=WatchList=false"}
	}
	return nil
}

func (s *Sandbox) startControllers(ctx context.Context) error {
	kubeconfig := "--kubeconfig=" + s.path(systemKubeconfigFile)
	unthrottled := func(flags ...string) []string {
		return append(flags, kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000")
	}
	controllers := "--controllers=*,bootstrapsigner"
	if s.options.TokenCleaner {
		controllers += ",tokencleaner"
	}
	for path, flags := range map[string][]string{
		s.Program("kube-controller-manager"): append(unthrottled(
			controllers,
			"--service-account-private-key-file="+s.path(keyFile),
			"--root-ca-file="+s.path(caFile),
			"--flex-volume-plugin-dir="+s.path("volume-plugins"),
			// The simulated kubelets send no heartbeats.
			"--node-monitor-grace-period=1000h",
			// The binder tries again after a conflict only at its next sync, by default in 15 s.
			"--pvclaimbinder-sync-period=1s",
		), s.options.ControllerManagerFlags...),
		s.Program("kube-scheduler"): unthrottled(),
		s.kwokPath: {
			kubeconfig,
			"--config=" + s.path(stagesFile),
			"--manage-nodes-with-label-selector=!" + DeadKubeletLabel,
			"--cidr=10.128.0.0/12",
		},
	} {
		controller, err := s.launch(path, flags)
		if err != nil {
			return err
		}
		s.controllers = append(s.controllers, controller)
	}
	return s.await(ctx, "the controller manager", func(ctx context.Context) error {
		_, err := s.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		if err != nil {
			return err
		}
		// These have no rules until a controller has gathered them.
		for _, name := range []string{"view", "edit", "admin"} {
			role, err := s.client.RbacV1().ClusterRoles().Get(ctx, name, metav1.GetOptions{})
			if err != nil || len(role.Rules) == 0 {
				return cmp.Or(err, fmt.Errorf("the ClusterRole %s has no rules", name))
			}
		}
		return nil
	})
}
