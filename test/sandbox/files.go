package sandbox

import (
	"context"
	"crypto/rand"
	_ "embed"
	"os"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const (
	caFile               = "ca.crt"
	servingCertFile      = "serving.crt"
	keyFile              = "rsa.key"
	tokensFile           = "tokens.csv"
	stagesFile           = "stages.yaml"
	auditPolicyFile      = "audit-policy.yaml"
	auditLogFile         = "audit.log"
	systemKubeconfigFile = "system.kubeconfig"
)

//go:embed stages.yaml
var stages []byte

// writeFiles writes what the components read. One key both serves TLS and signs
// service account tokens; it is RSA, as kubeadm's is, so equal claims give equal tokens.
func (s *Sandbox) writeFiles() error {
	chainPEM, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, []string{"localhost", "kubernetes"})
	if err != nil {
		return err
	}
	chain, err := cert.ParseCertsPEM(chainPEM)
	if err != nil {
		return err
	}
	if s.CA, err = cert.EncodeCertificates(chain[len(chain)-1]); err != nil {
		return err
	}
	s.Secret = rand.Text()
	for name, content := range map[string][]byte{
		caFile:          s.CA,
		servingCertFile: chainPEM,
		keyFile:         key,
		tokensFile:      s.tokenTable(),
		stagesFile:      stages,
		auditPolicyFile: []byte(auditPolicy),
	} {
		if err := os.WriteFile(s.path(name), content, 0o600); err != nil {
			return err
		}
	}
	return clientcmd.WriteToFile(*s.Kubeconfig(s.token(systemUser), metav1.NamespaceDefault), s.path(systemKubeconfigFile))
}

// publishClusterInfo creates what kubeadm init does for joining nodes: the
// ConfigMap that the bootstrap signer signs, readable without credentials.
func (s *Sandbox) publishClusterInfo(ctx context.Context) error {
	info, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"": {Server: s.Server, CertificateAuthorityData: s.CA}},
	})
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Name: "cluster-info", Namespace: metav1.NamespacePublic}
	configMap := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"kubeconfig": string(info)}}
	if _, err := s.client.CoreV1().ConfigMaps(meta.Namespace).Create(ctx, configMap, metav1.CreateOptions{}); err != nil {
		return err
	}
	return s.Grant(ctx, "system:anonymous", meta.Namespace, rbacv1.PolicyRule{
		Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{meta.Name},
	})
}
