package tokens

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// endpoint is how to reach and trust the API server, with no credential and no file name.
type endpoint struct {
	cluster clientcmdapi.Cluster
	// droppedLogin is set if a URL held a user name or password, which must not be passed on.
	droppedLogin bool
}

// newEndpoint copies the working connection, so that it also holds for flags such as
// --server and for in-cluster configuration. A non-empty server replaces the address.
func newEndpoint(config *rest.Config, server string) (endpoint, error) {
	working, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return endpoint{}, err
	}
	e := endpoint{cluster: clientcmdapi.Cluster{
		TLSServerName:            config.ServerName,
		InsecureSkipTLSVerify:    config.Insecure,
		CertificateAuthorityData: config.CAData,
		DisableCompression:       config.DisableCompression,
	}}
	e.cluster.Server = cmp.Or(server, e.withoutLogin(*working))
	if len(config.CAData) == 0 && config.CAFile != "" {
		if e.cluster.CertificateAuthorityData, err = os.ReadFile(config.CAFile); err != nil {
			return endpoint{}, fmt.Errorf("cannot read the cluster's CA: %w", err)
		}
	}
	if e.cluster.CertificateAuthorityData, err = certificatesOnly(e.cluster.CertificateAuthorityData); err != nil {
		return endpoint{}, fmt.Errorf("cannot read the cluster's CA: %w", err)
	}
	// Proxy is set only by a kubeconfig's proxy-url, never by the environment.
	if config.Proxy != nil {
		if proxy, err := config.Proxy(&http.Request{URL: working}); err == nil && proxy != nil {
			e.cluster.ProxyURL = e.withoutLogin(*proxy)
		}
	}
	return e, nil
}

// certificatesOnly drops the private key that some CA files keep beside the certificate.
func certificatesOnly(bundle []byte) ([]byte, error) {
	if len(bundle) == 0 {
		return nil, nil
	}
	certificates, err := cert.ParseCertsPEM(bundle)
	if err != nil {
		return nil, err
	}
	return cert.EncodeCertificates(certificates...)
}

func (e *endpoint) withoutLogin(address url.URL) string {
	if address.User != nil {
		e.droppedLogin, address.User = true, nil
	}
	return address.String()
}

// kubeconfig returns a file that needs nothing else and holds no credential but the token.
func (e *endpoint) kubeconfig(token *Token) (Value, error) {
	address, err := url.Parse(e.cluster.Server)
	if err != nil {
		return Value{}, err
	}
	cluster, user, namespace := address.Host, token.Account.Name+"."+token.Namespace, token.Namespace
	if token.Type == Bootstrap {
		user, namespace = token.Name, ""
	}
	// The names include the server, so that files for several clusters can be merged.
	name := user + "@" + cluster
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{cluster: &e.cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token.Value.Reveal()}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: cluster, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	})
	return NewValue(string(text)), err
}

// Join is what a node needs, besides a bootstrap token, to join the cluster.
type Join struct {
	APIServerEndpoint string
	CACertHashes      []string
}

func (e *endpoint) join() (*Join, error) {
	certificates, err := cert.ParseCertsPEM(e.cluster.CertificateAuthorityData)
	if err != nil {
		return nil, errors.New("a join command pins the cluster's CA, and the kubeconfig has none; pass --certificate-authority")
	}
	join := &Join{APIServerEndpoint: strings.TrimSuffix(strings.TrimPrefix(e.cluster.Server, "https://"), "/")}
	for _, certificate := range certificates {
		join.CACertHashes = append(join.CACertHashes, fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo)))
	}
	return join, nil
}

// Command returns the `kubeadm join` command for a token.
func (j *Join) Command(token Value) Value {
	words := []string{"kubeadm", "join", j.APIServerEndpoint, "--token", token.Reveal()}
	for _, hash := range j.CACertHashes {
		words = append(words, "--discovery-token-ca-cert-hash", hash)
	}
	return NewValue(strings.Join(words, " "))
}
