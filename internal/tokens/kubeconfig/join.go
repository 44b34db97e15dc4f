package kubeconfig

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/client-go/util/cert"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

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
		return nil, errors.New("a join command pins the cluster's CA, and the kubeconfig has none; pass --certificate-authority")
	}
	join := &Join{APIServerEndpoint: strings.TrimSuffix(strings.TrimPrefix(e.Cluster.Server, "https://"), "/"), CertificateKey: certificateKey}
	for _, certificate := range certificates {
		join.CACertHashes = append(join.CACertHashes, fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo)))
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
		return token.Value{}, errors.New("it must hold one key of 64 hexadecimal digits, as `kubeadm init phase upload-certs --upload-certs` prints")
	}
	return token.NewValue(string(found[0][1])), nil
}
