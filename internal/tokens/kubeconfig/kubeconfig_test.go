package kubeconfig

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// bundleWithKey returns two certificates, and a file that holds them and a private key.
func bundleWithKey(t *testing.T) (certificates []byte, file string) {
	t.Helper()
	certificates, key, err := cert.GenerateSelfSignedCertKey("api.example", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	file = filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, append(key, certificates...), 0o600); err != nil {
		t.Fatal(err)
	}
	return certificates, file
}

func TestKubeconfigKeepsTheRouteAndDropsEveryCredential(t *testing.T) {
	certificates, file := bundleWithKey(t)
	e, err := NewEndpoint(&rest.Config{
		Host:            "https://api.example:6443/prefix",
		BearerToken:     "admin-token",
		Impersonate:     rest.ImpersonationConfig{UserName: "admin-alias"},
		Proxy:           http.ProxyURL(&url.URL{Scheme: "socks5", User: url.UserPassword("admin", "pw"), Host: "proxy.example:1080"}),
		TLSClientConfig: rest.TLSClientConfig{ServerName: "inner.example", CAFile: file, CertFile: "admin.crt", KeyFile: "admin.key"},
	})
	if err != nil {
		t.Fatal(err)
	}
	text, err := e.Kubeconfig(&token.Token{Summary: token.Summary{Type: token.Bound, Namespace: "shop"}, Account: token.Account{Name: "ci"}, Value: token.NewValue("the-token")}, "")
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(text), "admin") || !e.DroppedLogin {
		t.Errorf("a credential was carried along:\n%s", string(text))
	}
	loaded, err := clientcmd.Load(text)
	if err != nil {
		t.Fatal(err)
	}
	current := loaded.Contexts[loaded.CurrentContext]
	cluster := loaded.Clusters[current.Cluster]
	if cluster.Server != "https://api.example:6443/prefix" || cluster.TLSServerName != "inner.example" ||
		cluster.ProxyURL != "socks5://proxy.example:1080" || string(cluster.CertificateAuthorityData) != string(certificates) ||
		current.Namespace != "shop" || loaded.AuthInfos[current.AuthInfo].Token != "the-token" {
		t.Errorf("something was lost:\n%s", string(text))
	}
}

func TestJoinNeedsACA(t *testing.T) {
	e, err := NewEndpoint(&rest.Config{Host: "https://api.example", TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := e.Join(token.Value{}, token.Value{}); err == nil || !strings.Contains(err.Error(), "--certificate-authority") {
		t.Errorf("got %v", err)
	}
}

func TestClusterInfoCannotPutACommandIntoAJoin(t *testing.T) {
	certificates, _ := bundleWithKey(t)
	for server, want := range map[string]string{"https://[::1]:6443": "https://[::1]:6443", "https://a;reboot": ""} {
		e := ParseClusterInfo(fmt.Sprintf("clusters: [{name: '', cluster: {server: %q, certificate-authority-data: %s}}]", server, base64.StdEncoding.EncodeToString(certificates)))
		if e.Server != want || string(e.CA) != string(certificates) || e.IsGatewayFor(Endpoint{CA: certificates}) {
			t.Errorf("%s: got %+v", server, e)
		}
	}
}

func TestCertificateKeyIsFoundInKubeadmsOutput(t *testing.T) {
	key := strings.Repeat("0f", 32)
	for text, want := range map[string]string{
		key + "\r\n": key, "[upload-certs] Using certificate key:\n" + key + "\n": key, key[1:]: "", "sha256:" + key: "",
	} {
		if got, _ := ParseCertificateKey([]byte(text)); got.Reveal() != want {
			t.Errorf("%q: got %q", text, got.Reveal())
		}
	}
}

func TestNoAddressIsNotInCluster(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	if (Endpoint{}).IsInCluster() {
		t.Error("the empty endpoint of a dry run counts as one that only pods can reach")
	}
}
