package token

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	cliprinters "k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// outputFile is an --output-file, with what it holds already.
type outputFile struct {
	*secretfile.File
	// held are the credentials in it.
	held []token.Match
	// style is the output form that it has, if any. onlyToken is set if it holds one token and
	// nothing that this form would not have.
	style     printers.Style
	onlyToken bool
	// document is filled if the style is JSON or YAML.
	document struct {
		APIVersion, Kind, Server string
		CA                       []byte `json:"certificateAuthorityData"`
	}
}

func openOutputFile(path string) (*outputFile, error) {
	file, err := secretfile.Open(path)
	if err != nil {
		return nil, err
	}
	f := &outputFile{File: file}
	text := f.text()
	if f.ReadErr == nil {
		f.held = token.Find(text)
	}
	if len(f.held) == 0 {
		return f, nil
	}
	value := f.held[0].Value.Reveal()
	// The parsers stop at the end of the first YAML document.
	f.onlyToken = len(f.held) == 1 && !strings.Contains(text, "\n---")
	switch config, err := clientcmd.Load([]byte(text)); {
	case text == value:
		f.style = tokenprinters.BareToken
	case strings.HasPrefix(text, "kubeadm join ") && !strings.Contains(text, "\n"):
		f.style = tokenprinters.JoinCommand
	case err == nil && len(config.AuthInfos) > 0:
		f.style = tokenprinters.Kubeconfig
		f.onlyToken = f.onlyToken && max(len(config.AuthInfos), len(config.Clusters), len(config.Contexts)) == 1
		for _, user := range config.AuthInfos {
			f.onlyToken = f.onlyToken && user.Token == value &&
				user.ClientKey+user.Password+user.TokenFile == "" && user.Exec == nil && user.AuthProvider == nil
		}
	case yaml.Unmarshal([]byte(text), &f.document) == nil && f.document.APIVersion == printers.APIVersion &&
		f.document.Kind == "Token":
		f.style = printers.YAML
		if text[0] == '{' {
			f.style = printers.JSON
		}
	default:
		f.onlyToken = false
	}
	return f, nil
}

func (f *outputFile) text() string { return strings.TrimSpace(string(decodeText(f.Content))) }

// keepForm has a rotation write the form that the file has, unless flags ask for another.
func (o *credentialOutput) keepForm() {
	f := o.file
	if f == nil || f.style == printers.Default || cmp.Or(o.Format.Style, f.style) != f.style || o.wanted.Server != "" ||
		o.wanted.CA != nil || !o.wanted.CertificateKey.IsZero() {
		return
	}
	o.inPlace = f.style != printers.JSON && f.style != printers.YAML
	switch {
	case o.overwrite:
	case o.inPlace:
		// The context's address is not written, so it need not take the token.
		o.wanted.Format = tokens.TokenFormat
	default:
		// The token's name and times change too, so the document is written anew.
		o.Format.Style = f.style
		o.wanted = tokens.Output{Format: tokens.DocumentFormat, Server: f.document.Server, CA: f.document.CA}
	}
}

// checkDestination refuses a delivery that would lose the new token, or anything else that the user
// still needs. replaced are the tokens that a rotation is about to revoke.
func (o *credentialOutput) checkDestination(subject string, replaced []*token.Token) error {
	f := o.file
	if f == nil {
		if len(replaced) > 0 && !o.toCommand && !o.DryRun.Active() && isDiscarded(o.Files.Out) {
			return tokens.Refusef("stdout is discarded, so nobody would have the new token; " +
				"pass --output-file or a COMMAND")
		}
		return nil
	}
	ours := f.onlyToken && subject != "" && f.held[0].Subject == subject
	if ours && len(replaced) > 0 {
		// The file keeps its server, so an account of the same name in another cluster will not do.
		ours = slices.ContainsFunc(replaced, func(tok *token.Token) bool { return tok.Account == f.held[0].Account })
	}
	rotated := false
	for _, match := range f.held {
		isReplaced := slices.ContainsFunc(replaced, match.BelongTo)
		rotated = rotated || isReplaced
		if o.inPlace && (ours || isReplaced) && (f.onlyToken || f.style == tokenprinters.Kubeconfig) {
			o.old = append(o.old, match.Value.Reveal())
		}
	}
	// A token that is folded over lines, or encoded, cannot be swapped as text.
	if bytes.Equal(f.swap(o.old, ""), f.Content) {
		o.old = nil
	}
	why := ""
	switch {
	case o.overwrite || o.old != nil && rotated:
	case f.ReadErr != nil:
		why = fmt.Sprintf("what it holds is not known (%v)", f.ReadErr)
	case f.text() == "":
	case !rotated && o.isInUse():
		why = "this command's own credentials come from it"
	case f.onlyToken && !ours && !rotated:
		why = "it holds the credential of another subject, or of another cluster"
	case f.onlyToken && (o.old != nil || !o.inPlace):
	case f.style == tokenprinters.Kubeconfig && rotated && !o.inPlace:
		why = "it is a kubeconfig with other entries too; leave out -o to replace only the token in it"
	case f.style == tokenprinters.Kubeconfig:
		why = "it is a kubeconfig with other credentials"
	case len(f.held) > 0:
		why = "it holds more than a token, or an encoded one"
	default:
		why = "it holds something other than a token"
	}
	if why != "" {
		return tokens.Refusef("will not overwrite %s: %s; choose another file, or pass --overwrite", o.path, why)
	}
	if ours || len(replaced) > 0 {
		return f.KeepOwnerAndGroup()
	}
	return nil
}

// swap returns the content with a new token in place of each old one, and no other byte changed.
func (f *outputFile) swap(old []string, value string) []byte {
	utf16 := func(text string) string { return strings.Join(strings.Split(text, ""), "\x00") }
	var pairs []string
	for _, from := range old {
		pairs = append(pairs, from, value, utf16(from), utf16(value))
	}
	return []byte(strings.NewReplacer(pairs...).Replace(string(f.Content)))
}

// isDiscarded spots /dev/null, which the Go runtime also opens in place of a closed stdout.
func isDiscarded(out io.Writer) bool {
	file, isFile := out.(*os.File)
	if !isFile {
		return false
	}
	info, err := file.Stat()
	return err != nil || info.Mode()&fs.ModeCharDevice != 0 && !cliprinters.IsTerminal(out)
}

// isInUse reports whether the connection to the cluster reads the output file.
func (o *credentialOutput) isInUse() bool {
	output, err := os.Stat(o.path)
	paths := o.KubeconfigFiles()
	if client, err := o.Connect(); err == nil {
		paths = append(paths, client.Config.BearerTokenFile)
	}
	return err == nil && slices.ContainsFunc(paths, func(path string) bool {
		used, err := os.Stat(path)
		return err == nil && os.SameFile(used, output)
	})
}
