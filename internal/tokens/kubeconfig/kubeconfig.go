// Package kubeconfig writes a token as a kubeconfig or as a kubeadm join command.
package kubeconfig

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Kubeconfig returns a file that needs nothing else and holds no credential but the token. If
// tokenFile is set, clients that are running read a renewed token from there.
func (e Endpoint) Kubeconfig(t *token.Token, tokenFile string) ([]byte, error) {
	address, err := url.Parse(e.Server)
	if err != nil {
		return nil, err
	}
	cluster, user, namespace := address.Host, t.Account.Name+"."+t.Namespace, t.Namespace
	if t.Type == token.Bootstrap {
		user, namespace = t.Name, ""
	}
	// The names include the server, so that files for several clusters can be merged.
	name := user + "@" + cluster
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{cluster: {
			Server: e.Server, CertificateAuthorityData: e.CA, TLSServerName: e.serverName, ProxyURL: e.proxyURL,
			DisableCompression: e.disableCompression,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Token: t.Value.Reveal(), TokenFile: tokenFile}},
		Contexts: map[string]*clientcmdapi.Context{
			name: {Cluster: cluster, AuthInfo: name, Namespace: namespace},
		},
		CurrentContext: name,
	})
}

// Endpoint is how to reach and trust the API server, with no credential and no file name. It
// always verifies the server.
type Endpoint struct {
	Server string
	// CA is in PEM. Without one, the system's are used.
	CA                   []byte
	serverName, proxyURL string
	disableCompression   bool
	// DroppedLogin is set if a URL held a user name or password, which must not be passed on.
	DroppedLogin bool
}

// NewEndpoint copies the connection in use, so that it also holds for flags such as --server and
// for in-cluster configuration.
func NewEndpoint(config *rest.Config) (Endpoint, error) {
	address, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return Endpoint{}, err
	}
	e := Endpoint{serverName: config.ServerName, disableCompression: config.DisableCompression}
	e.Server = e.withoutLogin(*address)
	anonymous := rest.AnonymousClientConfig(config)
	err = rest.LoadTLSFiles(anonymous)
	if len(anonymous.CAData) > 0 {
		e.CA, err = Certificates(anonymous.CAData)
	}
	if err != nil {
		return Endpoint{}, fmt.Errorf("cannot read the cluster's CA: %w", err)
	}
	// Proxy is set only by a kubeconfig's proxy-url, never by the environment.
	if config.Proxy != nil {
		if proxy, err := config.Proxy(&http.Request{URL: address}); err == nil && proxy != nil {
			e.proxyURL = e.withoutLogin(*proxy)
		}
	}
	return e, nil
}

// ParseClusterInfo reads the kubeconfig in the ConfigMap cluster-info. The result has no CA if that fails.
func ParseClusterInfo(text string) (e Endpoint) {
	config, err := clientcmd.Load([]byte(text))
	if err != nil || len(config.Clusters) != 1 {
		return e
	}
	for _, cluster := range config.Clusters {
		// The address goes into a command that someone runs as root.
		e.Server = regexp.MustCompile(`^https://[\w.:\[\]-]+/?$`).FindString(cluster.Server)
		e.CA, _ = Certificates(cluster.CertificateAuthorityData)
	}
	return e
}

// Certificates returns the certificates in a PEM file, without the private key that some keep there too.
func Certificates(bundle []byte) ([]byte, error) {
	certificates, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		return nil, err
	}
	return cert.EncodeCertificates(certificates...)
}

func (e *Endpoint) withoutLogin(address url.URL) string {
	if address.User != nil {
		e.DroppedLogin, address.User = true, nil
	}
	return address.String()
}

// At returns the endpoint with another address, unless that is empty.
func (e Endpoint) At(server string) Endpoint {
	e.Server = cmp.Or(server, e.Server)
	return e
}

// WithCA returns the endpoint with another CA, or with the system's if that is nil. It drops the
// settings that went with the old one.
func (e Endpoint) WithCA(ca []byte) Endpoint {
	e.CA, e.serverName = ca, ""
	return e
}

// IsGatewayFor reports whether the endpoint trusts none of the CAs that the cluster has published.
func (e Endpoint) IsGatewayFor(published Endpoint) bool {
	own, _ := cert.ParseCertsPEM(e.CA)
	others, _ := cert.ParseCertsPEM(published.CA)
	return len(others) > 0 && !slices.ContainsFunc(others, func(other *x509.Certificate) bool {
		return slices.ContainsFunc(own, other.Equal)
	})
}

// IsInCluster reports whether the address is that of the Service "kubernetes", which only pods can count on.
func (e Endpoint) IsInCluster() bool {
	address, err := url.Parse(e.Server)
	return err == nil && e.Server != "" && (address.Hostname() == os.Getenv("KUBERNETES_SERVICE_HOST") ||
		strings.HasPrefix(address.Hostname(), "kubernetes.default"))
}

// connectTimeout is short because an address may well be meant for another network.
const connectTimeout = 3 * time.Second

// Connect makes one request with no credential, to see whether a client would trust the server.
// Any answer will do.
func (e Endpoint) Connect(ctx context.Context) error {
	config := &rest.Config{Host: e.Server}
	config.CAData, config.ServerName = e.CA, e.serverName
	if proxy, err := url.Parse(e.proxyURL); err == nil && e.proxyURL != "" {
		config.Proxy = http.ProxyURL(proxy)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(e.Server, "/")+"/version", nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Join is how a node joins the cluster with a bootstrap token.
type Join struct {
	APIServerEndpoint string
	CACertHashes      []string
	// Command is the whole `kubeadm join` command.
	Command      token.Value
	ControlPlane bool
}

// Join returns the endpoint as kubeadm takes it: an address, and hashes of the CA's public keys. A
// certificate key, which decrypts the Secret kubeadm-certs, makes the node a control plane.
func (e Endpoint) Join(value, certificateKey token.Value) (Join, error) {
	certificates, err := cert.ParseCertsPEM(e.CA)
	if err != nil {
		return Join{}, errors.New("a join command pins the cluster's CA, and the kubeconfig has none; " +
			"pass --certificate-authority")
	}
	address := strings.TrimSuffix(strings.TrimPrefix(e.Server, "https://"), "/")
	words := []string{"kubeadm", "join", address, "--token", value.Reveal()}
	var hashes []string
	for _, certificate := range certificates {
		hash := fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo))
		hashes = append(hashes, hash)
		words = append(words, "--discovery-token-ca-cert-hash", hash)
	}
	if !certificateKey.IsZero() {
		words = append(words, "--control-plane", "--certificate-key", certificateKey.Reveal())
	}
	return Join{address, hashes, token.NewValue(shellescape.QuoteCommand(words)), !certificateKey.IsZero()}, nil
}

// ParseCertificateKey finds the key in a file that holds it alone, or that holds the output of
// `kubeadm init phase upload-certs`. Its error never quotes the text.
func ParseCertificateKey(text []byte) (token.Value, error) {
	// A CA's hash in a join command has the same form, after "sha256:".
	found := regexp.MustCompile(`(?:^|[^\w:])([0-9a-fA-F]{64})\b`).FindAllSubmatch(text, -1)
	found = slices.CompactFunc(found, func(a, b [][]byte) bool { return bytes.Equal(a[1], b[1]) })
	if len(found) != 1 {
		return token.Value{}, errors.New("it must hold one key of 64 hexadecimal digits, " +
			"as `kubeadm init phase upload-certs --upload-certs` prints")
	}
	return token.NewValue(string(found[0][1])), nil
}
