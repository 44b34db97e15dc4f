package token

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"

	"github.com/spf13/pflag"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	cliprinters "k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/kubeconfig"
)

// credentialOutput is how a command hands over a token. Its flags are checked before there is one.
type credentialOutput struct {
	common
	path, caFile, certificateKeyFile string
	overwrite                        bool
	wanted                           tokens.Output
	// toCommand keeps the token off stdout.
	toCommand bool

	// file is nil without --output-file.
	file *outputFile
	// inPlace is set if a rotation may swap the tokens in the file, and old holds those that it does.
	inPlace bool
	old     []string
	// content is what was delivered.
	content []byte
}

// addOutputFlags adds the flags that create, wait and rotate share.
func (o *credentialOutput) addOutputFlags(more ...printers.Style) {
	o.AddOutputFlags(append(tokenprinters.CredentialStyles(), more...)...)
	flags := o.Flags()
	flags.StringVar(&o.path, "output-file", "",
		"Write the token to this file (mode 0600, replaced atomically) instead of stdout")
	flags.BoolVar(&o.overwrite, "overwrite", false,
		"Replace --output-file even if it holds something other than a token of the same subject")
	o.addEndpointFlags(flags, "a kubeconfig or join command")
	flags.StringVar(&o.certificateKeyFile, "certificate-key-file", "",
		"A file with kubeadm's certificate key, which makes the join command a control plane's")
	o.GroupFlags("Output", "output", "output-file", "overwrite",
		"kubeconfig-server", "kubeconfig-ca", "certificate-key-file")
}

// open picks the format, checks the flags, reads the files that they name, and opens --output-file.
func (o *credentialOutput) open() error {
	switch {
	case o.Format.Style == tokenprinters.Kubeconfig:
		o.wanted.Format = tokens.KubeconfigFormat
	case o.Format.Style == tokenprinters.JoinCommand:
		o.wanted.Format = tokens.JoinCommandFormat
	case o.Format.Structured():
		o.wanted.Format = tokens.DocumentFormat
	default:
		o.wanted.Format = tokens.TokenFormat
	}
	err := o.readEndpointFlags()
	// These go by Given, so that an unset variable is an error and not the same as no flag.
	if err == nil && o.Given("certificate-key-file") {
		if o.wanted.Format != tokens.JoinCommandFormat && !o.Format.Structured() {
			return cli.UsageErrorf("--certificate-key-file needs -o join-command")
		}
		o.wanted.CertificateKey, err = parseFile("--certificate-key-file", o.certificateKeyFile,
			kubeconfig.ParseCertificateKey)
	}
	switch {
	case err != nil:
	case o.overwrite && o.path == "":
		return cli.UsageErrorf("--overwrite needs --output-file")
	case !o.Given("output-file"):
	case o.path == "" || o.path == "-":
		return cli.UsageErrorf("--output-file needs a file's name; leave it out for stdout")
	default:
		o.file, err = openOutputFile(o.path)
	}
	return err
}

// usesStdout reports whether stdout is kept for the token, or for what -o prints in its place.
func (o *credentialOutput) usesStdout() bool {
	if o.DryRun.Active() && o.Format.Style == printers.Default {
		return false
	}
	return o.file == nil && !o.toCommand || o.Format.Style == printers.Name
}

// delivery also moves lines such as "secret/NAME created" to stderr, unless stdout is free.
func (o *credentialOutput) delivery() tokens.Delivery {
	if o.usesStdout() {
		o.reporter.Results = o.ErrOut
	}
	return tokens.Delivery{Output: o.wanted, Check: o.checkDestination, Deliver: o.write}
}

func (o *credentialOutput) write(credential *tokens.Credential) (err error) {
	switch {
	case o.DryRun.Active() && (!o.Format.Structured() || !o.usesStdout()):
	case o.old != nil:
		o.content = o.file.swap(o.old, credential.Value.Reveal())
	default:
		o.content, err = tokenprinters.RenderCredential(o.Format, credential)
	}
	if o.Format.Style == tokenprinters.Kubeconfig && o.old == nil && o.wanted.Server == "" &&
		credential.Endpoint.IsInCluster() {
		o.Warnf("the kubeconfig names the server %s, which only pods can reach; "+
			"--kubeconfig-server chooses the address", credential.Endpoint.Server)
	}
	if err == nil && o.file != nil && !o.DryRun.Active() {
		err = o.file.Replace(o.content)
	}
	switch {
	case err != nil || !o.usesStdout():
		return err
	case o.Format.Style == printers.Name:
		o.content = []byte("secret/" + credential.Name + "\n")
	}
	return o.print(o.content)
}

// print ends an open line without changing what a script captures. In a log that holds both
// streams, the next message would otherwise be glued to the token, and keep it from being masked.
func (o *credentialOutput) print(content []byte) error {
	if _, err := o.Out.Write(content); err != nil {
		return fmt.Errorf("cannot print the token: %w", err)
	}
	switch {
	case len(content) == 0 || bytes.HasSuffix(content, []byte("\n")):
	case cliprinters.IsTerminal(o.Files.Out):
		fmt.Fprintln(o.Out)
	case !cliprinters.IsTerminal(o.Files.ErrOut):
		fmt.Fprintln(o.ErrOut)
	}
	return nil
}

// addEndpointFlags adds the flags that put another address, and its CA, into a kubeconfig or a join command.
func (o *credentialOutput) addEndpointFlags(flags *pflag.FlagSet, where string) {
	flags.StringVar(&o.wanted.Server, "kubeconfig-server", "",
		"The https address to put in "+where+", if not the current context's")
	flags.StringVar(&o.caFile, "kubeconfig-ca", "",
		"A PEM file with the CA of that address, if it is not the cluster's own")
}

func (o *credentialOutput) readEndpointFlags() error {
	server := o.wanted.Server
	address, err := url.Parse(server)
	switch {
	case server+o.caFile != "" && o.wanted.Format == tokens.TokenFormat:
		return cli.UsageErrorf("--kubeconfig-server and --kubeconfig-ca need -o kubeconfig, join-command, json or yaml")
	case server != "" && (err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil):
		return cli.UsageErrorf("--kubeconfig-server must be an https URL with no login in it, " +
			"such as https://api.example.com:6443")
	case o.caFile != "":
		o.wanted.CA, err = parseFile("--kubeconfig-ca", o.caFile, kubeconfig.Certificates)
	}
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
