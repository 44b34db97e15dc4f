package token

import (
	"errors"
	"io/fs"
	"net/url"

	"github.com/spf13/cobra"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/kubeconfig"
)

// endpointFlags put another address, and its CA, into a kubeconfig or a join command.
type endpointFlags struct{ server, caFile string }

func (f *endpointFlags) addTo(command *cobra.Command, where string) {
	command.Flags().StringVar(&f.server, "kubeconfig-server", "", "The https address to put in "+where+", if not the current context's")
	command.Flags().StringVar(&f.caFile, "kubeconfig-ca", "", "A PEM file with the CA of that address, if it is not the cluster's own")
}

func (f *endpointFlags) apply(output *tokens.Output) (err error) {
	address, err := url.Parse(f.server)
	switch {
	case f.server+f.caFile != "" && output.Format == tokens.TokenFormat:
		return cli.UsageErrorf("--kubeconfig-server and --kubeconfig-ca need -o kubeconfig, join-command, json or yaml")
	case f.server != "" && (err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil):
		return cli.UsageErrorf("--kubeconfig-server must be an https URL with no login in it, " +
			"such as https://api.example.com:6443")
	case f.caFile != "":
		output.CA, err = parseFile("--kubeconfig-ca", f.caFile, kubeconfig.Certificates)
	}
	output.Server = f.server
	return err
}

// parseFile reads the text file that a flag names.
func parseFile[T any](flag, path string, parse func([]byte) (T, error)) (result T, err error) {
	content, err := secretfile.Read(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		// Without the path, which may be the secret that belongs in the file.
		return result, cli.UsageErrorf("cannot read the file given to %s: %v", flag, pathErr.Err)
	}
	if err == nil {
		result, err = parse(decodeText(content))
	}
	if err != nil {
		return result, cli.UsageErrorf("invalid %s %s: %v", flag, path, err)
	}
	return result, nil
}

// decodeText undoes a byte-order mark, and the UTF-16 in which Windows PowerShell redirects output.
func decodeText(content []byte) []byte {
	text, _, _ := transform.Bytes(textunicode.BOMOverride(transform.Nop), content)
	return text
}
