package token

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"

	"github.com/spf13/cobra"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	cliprinters "k8s.io/cli-runtime/pkg/printers"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/kubeconfig"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// credentialFlags are how create, wait and rotate hand over a token.
type credentialFlags struct {
	command            *cobra.Command
	output             cli.OutputFlags
	file               string
	overwrite          bool
	endpoint           endpointFlags
	certificateKeyFile string
}

func (f *credentialFlags) addTo(command *cobra.Command, moreStyles ...printers.Style) {
	f.command = command
	f.output.AddTo(command, append(tokenprinters.CredentialStyles(), moreStyles...)...)
	command.Flags().StringVar(&f.file, "output-file", "",
		"Write the token to this file (mode 0600, replaced atomically) instead of stdout")
	command.Flags().BoolVar(&f.overwrite, "overwrite", false,
		"Replace --output-file even if it holds something other than a token of the same subject")
	f.endpoint.addTo(command, "a kubeconfig or join command")
	command.Flags().StringVar(&f.certificateKeyFile, "certificate-key-file", "",
		"A file with kubeadm's certificate key, which makes the join command a control plane's")
	cli.GroupFlags(command, "Output", "output", "output-file", "overwrite",
		"kubeconfig-server", "kubeconfig-ca", "certificate-key-file")
}

// asked reports whether the user asked for the token's value.
func (f *credentialFlags) asked() bool { return f.output.Given() || f.file != "" }

// credentialWriter is where a token goes, checked before there is a token.
type credentialWriter struct {
	factory *cli.Factory
	format  printers.Format
	wanted  tokens.Output
	dryRun  kube.DryRun
	// toCommand keeps the token off stdout.
	toCommand bool

	// file is nil without --output-file.
	file *outputFile
	// inPlace is set if a rotation may swap the tokens in the file, and old holds those that it does.
	inPlace bool
	old     []token.Value
	// content is what was delivered.
	content []byte
}

func (f *credentialFlags) open(factory *cli.Factory, dryRun kube.DryRun) (*credentialWriter, error) {
	format, err := f.output.Format()
	if err != nil {
		return nil, err
	}
	w := &credentialWriter{
		factory: factory, format: format, dryRun: dryRun, wanted: tokens.Output{Format: tokens.TokenFormat},
	}
	switch {
	case format.Style == tokenprinters.Kubeconfig:
		w.wanted.Format = tokens.KubeconfigFormat
	case format.Style == tokenprinters.JoinCommand:
		w.wanted.Format = tokens.JoinCommandFormat
	case format.Structured():
		w.wanted.Format = tokens.DocumentFormat
	}
	if err := f.endpoint.apply(&w.wanted); err != nil {
		return nil, err
	}
	// These go by Changed, so that an unset variable is an error and not the same as no flag.
	if f.command.Flags().Changed("certificate-key-file") {
		if w.wanted.Format != tokens.JoinCommandFormat && w.wanted.Format != tokens.DocumentFormat {
			return nil, cli.UsageErrorf("--certificate-key-file needs -o join-command")
		}
		w.wanted.CertificateKey, err = parseFile("--certificate-key-file", f.certificateKeyFile,
			kubeconfig.ParseCertificateKey)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case f.overwrite && f.file == "":
		return nil, cli.UsageErrorf("--overwrite needs --output-file")
	case !f.command.Flags().Changed("output-file"):
	case f.file == "" || f.file == "-":
		return nil, cli.UsageErrorf("--output-file needs a file's name; leave it out for stdout")
	default:
		w.file, err = openOutputFile(f.file, f.overwrite)
	}
	return w, err
}

// usesStdout reports whether stdout is kept for the token, or for what -o prints in its place.
func (w *credentialWriter) usesStdout() bool {
	if w.dryRun.Active() && w.format.Style == printers.Default {
		return false
	}
	return w.file == nil && !w.toCommand || w.format.Style == printers.Name
}

// progress prints lines such as "secret/NAME created" on stdout, if that is free.
func (w *credentialWriter) progress() *tokenprinters.Reporter {
	progress := &tokenprinters.Reporter{
		Results: w.factory.Console.Results(), Messages: w.factory.ErrOut, DryRun: w.dryRun,
	}
	if w.usesStdout() {
		progress.Results = w.factory.ErrOut
	}
	return progress
}

// delivery hands over a new token and then announces its Secret.
func (w *credentialWriter) delivery(observer tokens.Observer) tokens.Delivery {
	return tokens.Delivery{Output: w.wanted, DryRun: w.dryRun, Check: w.checkDestination,
		Deliver: func(credential *tokens.Credential) error {
			if err := w.write(credential); err != nil {
				return err
			}
			observer.Changed(tokens.Change{
				Action: tokens.Created, Kind: token.SecretKind, Namespace: credential.Namespace, Name: credential.Name,
			})
			return nil
		}}
}

func (w *credentialWriter) write(credential *tokens.Credential) (err error) {
	switch {
	case w.dryRun.Active() && (!w.format.Structured() || !w.usesStdout()):
	case w.old != nil:
		w.content = w.file.swap(w.old, credential.Value)
	default:
		w.content, err = tokenprinters.RenderCredential(w.format, credential)
	}
	if w.format.Style == tokenprinters.Kubeconfig && w.old == nil && w.wanted.Server == "" &&
		credential.Endpoint.IsInCluster() {
		w.progress().Warn("the kubeconfig names the server " + credential.Endpoint.Cluster.Server +
			", which only pods can reach; --kubeconfig-server chooses the address")
	}
	if err == nil && w.file != nil && !w.dryRun.Active() {
		err = w.file.Replace(w.content)
	}
	switch {
	case err != nil || !w.usesStdout():
		return err
	case w.format.Style == printers.Name:
		return w.print([]byte(token.SecretKind.Ref(credential.Name) + "\n"))
	default:
		return w.print(w.content)
	}
}

// print ends an open line without changing what a script captures. In a log that holds both
// streams, the next message would otherwise be glued to the token, and keep it from being masked.
func (w *credentialWriter) print(content []byte) error {
	if _, err := w.factory.Out.Write(content); err != nil {
		return fmt.Errorf("cannot print the token: %w", err)
	}
	switch {
	case len(content) == 0 || bytes.HasSuffix(content, []byte("\n")):
	case cliprinters.IsTerminal(w.factory.Files.Out):
		fmt.Fprintln(w.factory.Out)
	case !cliprinters.IsTerminal(w.factory.Files.ErrOut):
		fmt.Fprintln(w.factory.ErrOut)
	}
	return nil
}

// endpointFlags put another address, and its CA, into a kubeconfig or a join command.
type endpointFlags struct{ server, caFile string }

func (f *endpointFlags) addTo(command *cobra.Command, where string) {
	command.Flags().StringVar(&f.server, "kubeconfig-server", "",
		"The https address to put in "+where+", if not the current context's")
	command.Flags().StringVar(&f.caFile, "kubeconfig-ca", "",
		"A PEM file with the CA of that address, if it is not the cluster's own")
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
