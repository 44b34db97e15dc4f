// Package kubeconfig writes a token as a kubeconfig or as a kubeadm join command.
package kubeconfig

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Kubeconfig returns a file that needs nothing else and holds no credential but the token. If
// tokenFile is set, clients that are running read a renewed token from there.
func (e Endpoint) Kubeconfig(t *token.Token, tokenFile string) (token.Value, error) {
	address, err := url.Parse(e.Cluster.Server)
	if err != nil {
		return token.Value{}, err
	}
	cluster, user, namespace := address.Host, t.Account.Name+"."+t.Namespace, t.Namespace
	if t.Type == token.Bootstrap {
		user, namespace = t.Name, ""
	}
	// The names include the server, so that files for several clusters can be merged.
	name := user + "@" + cluster
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{cluster: &e.Cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Token: t.Value.Reveal(), TokenFile: tokenFile}},
		Contexts: map[string]*clientcmdapi.Context{
			name: {Cluster: cluster, AuthInfo: name, Namespace: namespace},
		},
		CurrentContext: name,
	})
	return token.NewValue(string(text)), err
}

// Endpoint is how to reach and trust the API server, with no credential and no file name. It
// always verifies the server.
type Endpoint struct {
	Cluster clientcmdapi.Cluster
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
	e := Endpoint{
		Cluster: clientcmdapi.Cluster{TLSServerName: config.ServerName, DisableCompression: config.DisableCompression},
	}
	e.Cluster.Server = e.withoutLogin(*address)
	ca := config.CAData
	if len(ca) == 0 && config.CAFile != "" {
		ca, err = os.ReadFile(config.CAFile)
	}
	if err == nil && len(ca) > 0 {
		e.Cluster.CertificateAuthorityData, err = Certificates(ca)
	}
	if err != nil {
		return Endpoint{}, fmt.Errorf("cannot read the cluster's CA: %w", err)
	}
	// Proxy is set only by a kubeconfig's proxy-url, never by the environment.
	if config.Proxy != nil {
		if proxy, err := config.Proxy(&http.Request{URL: address}); err == nil && proxy != nil {
			e.Cluster.ProxyURL = e.withoutLogin(*proxy)
		}
	}
	return e, nil
}

// ParseClusterInfo reads the kubeconfig in the ConfigMap cluster-info.
func ParseClusterInfo(text string) (e Endpoint, found bool) {
	config, err := clientcmd.Load([]byte(text))
	if err != nil || len(config.Clusters) != 1 {
		return Endpoint{}, false
	}
	cluster := slices.Collect(maps.Values(config.Clusters))[0]
	// The address goes into a command that someone runs as root.
	if regexp.MustCompile(`^https://[\w.:\[\]-]+/?$`).MatchString(cluster.Server) {
		e.Cluster.Server = cluster.Server
	}
	e.Cluster.CertificateAuthorityData, err = Certificates(cluster.CertificateAuthorityData)
	return e, err == nil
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
	e.Cluster.Server = cmp.Or(server, e.Cluster.Server)
	return e
}

// WithCA returns the endpoint with another CA, or with the system's if that is nil. It drops the
// settings that went with the old one.
func (e Endpoint) WithCA(ca []byte) Endpoint {
	e.Cluster.CertificateAuthorityData, e.Cluster.TLSServerName = ca, ""
	return e
}

// Trusts reports whether the endpoint's CA bundle has any of these certificates.
func (e Endpoint) Trusts(ca []byte) bool {
	own, _ := cert.ParseCertsPEM(e.Cluster.CertificateAuthorityData)
	others, _ := cert.ParseCertsPEM(ca)
	return slices.ContainsFunc(others, func(other *x509.Certificate) bool {
		return slices.ContainsFunc(own, other.Equal)
	})
}

// IsInCluster reports whether the address is that of the Service "kubernetes", which only pods can count on.
func (e Endpoint) IsInCluster() bool {
	address, err := url.Parse(e.Cluster.Server)
	return err == nil && (address.Hostname() == os.Getenv("KUBERNETES_SERVICE_HOST") ||
		strings.HasPrefix(address.Hostname(), "kubernetes.default"))
}

// Join is what a node needs, besides a bootstrap token, to join the cluster.
type Join struct {
	APIServerEndpoint string
	CACertHashes      []string
	// CertificateKey, if set, makes the node a control plane. It decrypts the Secret kubeadm-certs.
	CertificateKey token.Value
}

// Join returns the endpoint as kubeadm takes it: an address, and hashes of the CA's public keys.
func (e Endpoint) Join(certificateKey token.Value) (*Join, error) {
	certificates, err := cert.ParseCertsPEM(e.Cluster.CertificateAuthorityData)
	if err != nil {
		return nil, errors.New("a join command pins the cluster's CA, and the kubeconfig has none; " +
			"pass --certificate-authority")
	}
	join := &Join{APIServerEndpoint: strings.TrimSuffix(strings.TrimPrefix(e.Cluster.Server, "https://"), "/"),
		CertificateKey: certificateKey}
	for _, certificate := range certificates {
		join.CACertHashes = append(join.CACertHashes,
			fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo)))
	}
	return join, nil
}

// Command returns the `kubeadm join` command for a token.
func (j *Join) Command(value token.Value) token.Value {
	words := []string{"kubeadm", "join", j.APIServerEndpoint, "--token", value.Reveal()}
	for _, hash := range j.CACertHashes {
		words = append(words, "--discovery-token-ca-cert-hash", hash)
	}
	if !j.CertificateKey.IsZero() {
		words = append(words, "--control-plane", "--certificate-key", j.CertificateKey.Reveal())
	}
	return token.NewValue(shellescape.QuoteCommand(words))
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
