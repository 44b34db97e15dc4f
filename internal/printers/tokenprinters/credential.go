// Package tokenprinters lays out what the token commands print.
package tokenprinters

import (
	"bytes"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
)

// The styles that print a token's value.
const (
	BareToken   printers.Style = "token"
	Kubeconfig  printers.Style = "kubeconfig"
	JoinCommand printers.Style = "join-command"
)

// CredentialStyles are the styles of a command that hands over a token.
func CredentialStyles() []printers.Style {
	return []printers.Style{BareToken, Kubeconfig, JoinCommand, printers.JSON, printers.YAML}
}

// RenderCredential returns a token in one of CredentialStyles. A bare token has no newline,
// which would become part of it wherever the output is stored.
func RenderCredential(format printers.Format, credential *tokens.Credential) ([]byte, error) {
	switch style := format.Style; {
	case style == Kubeconfig:
		config, err := credential.Endpoint.Kubeconfig(credential.Token, "")
		return []byte(config.Reveal()), err
	case style == JoinCommand && !credential.Join.CertificateKey.IsZero():
		return []byte(credential.Join.Command(credential.Value).Reveal() + "\n"), nil
	case style == JoinCommand:
		// kubeadm ends a worker's line with a space too.
		return []byte(credential.Join.Command(credential.Value).Reveal() + " \n"), nil
	case !format.Structured():
		return []byte(credential.Value.Reveal()), nil
	}

	document := struct {
		documentHeader
		tokenItem
		Server                   string   `json:"server,omitempty"`
		CertificateAuthorityData []byte   `json:"certificateAuthorityData,omitempty"`
		APIServerEndpoint        string   `json:"apiServerEndpoint,omitempty"`
		CACertHashes             []string `json:"caCertHashes,omitempty"`
		JoinCommand              string   `json:"joinCommand,omitempty"`
	}{documentHeader: documentHeader{printers.APIVersion, "Token"}, tokenItem: newTokenItem(credential.Token)}
	document.Token = credential.Value.Reveal()
	document.Server = credential.Endpoint.Cluster.Server
	document.CertificateAuthorityData = credential.Endpoint.Cluster.CertificateAuthorityData
	if join := credential.Join; join != nil {
		document.APIServerEndpoint, document.CACertHashes = join.APIServerEndpoint, join.CACertHashes
		document.JoinCommand = join.Command(credential.Value).Reveal()
	}
	var rendered bytes.Buffer
	err := printers.PrintDocument(&rendered, format, document, "")
	return rendered.Bytes(), err
}
