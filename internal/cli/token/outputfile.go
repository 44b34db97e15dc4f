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

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/secretfile"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// outputFile is an --output-file, with what it holds already.
type outputFile struct {
	*secretfile.File
	path      string
	overwrite bool
	// held are the credentials in it.
	held []token.Match
	// style is the output form that it has, if any. onlyToken is set if it holds one token and
	// nothing that this form would not have.
	style     printers.Style
	onlyToken bool
	// server and ca are those of a Token document.
	server string
	ca     []byte
}

func openOutputFile(path string, overwrite bool) (*outputFile, error) {
	file, err := secretfile.Open(path)
	if err != nil {
		return nil, err
	}
	f := &outputFile{File: file, path: path, overwrite: overwrite}
	text := strings.TrimSpace(string(decodeText(f.Content)))
	if f.ReadErr == nil {
		f.held = token.Find(text)
	}
	if len(f.held) == 0 {
		return f, nil
	}
	// The parsers stop at the end of the first YAML document.
	f.onlyToken = len(f.held) == 1 && !strings.Contains(text, "\n---")
	var document struct {
		APIVersion, Kind, Server string
		CertificateAuthorityData []byte
	}
	switch config, err := clientcmd.Load([]byte(text)); {
	case text == f.held[0].Claims.Value.Reveal():
		f.style = tokenprinters.BareToken
	case strings.HasPrefix(text, "kubeadm join ") && !strings.Contains(text, "\n"):
		f.style = tokenprinters.JoinCommand
	case err == nil && len(config.AuthInfos) > 0:
		f.style = tokenprinters.Kubeconfig
		f.onlyToken = f.onlyToken && max(len(config.AuthInfos), len(config.Clusters), len(config.Contexts)) == 1
		for _, user := range config.AuthInfos {
			f.onlyToken = f.onlyToken && user.Token == f.held[0].Claims.Value.Reveal() &&
				user.ClientKey+user.Password+user.TokenFile == "" && user.Exec == nil && user.AuthProvider == nil
		}
	case yaml.Unmarshal([]byte(text), &document) == nil && document.APIVersion == printers.APIVersion &&
		document.Kind == "Token":
		f.style, f.server, f.ca = printers.YAML, document.Server, document.CertificateAuthorityData
		if text[0] == '{' {
			f.style = printers.JSON
		}
	default:
		f.onlyToken = false
	}
	return f, nil
}

// keepForm has a rotation write the form that the file has, unless flags ask for another.
func (w *credentialWriter) keepForm() {
	f := w.file
	if f == nil || f.style == printers.Default || cmp.Or(w.format.Style, f.style) != f.style || w.wanted.Server != "" ||
		w.wanted.CA != nil || !w.wanted.CertificateKey.IsZero() {
		return
	}
	w.inPlace = f.style != printers.JSON && f.style != printers.YAML
	switch {
	case f.overwrite:
	case w.inPlace:
		// The context's address is not written, so it need not take the token.
		w.wanted.Format = tokens.TokenFormat
	default:
		// The token's name and times change too, so the document is written anew.
		w.format.Style = f.style
		w.wanted = tokens.Output{Format: tokens.DocumentFormat, Server: f.server, CA: f.ca}
	}
}

// checkDestination refuses a delivery that would lose the new token, or anything else that the user
// still needs. replaced are the tokens that a rotation is about to revoke.
func (w *credentialWriter) checkDestination(subject string, replaced token.List) error {
	refuse := func(format string, args ...any) error {
		return cli.WithExitCode(cli.ExitRefused, fmt.Errorf(format, args...))
	}
	f := w.file
	if f == nil {
		if len(replaced) > 0 && !w.toCommand && !w.dryRun.Active() && isDiscarded(w.factory.Files.Out) {
			return refuse("stdout is discarded, so nobody would have the new token; pass --output-file or a COMMAND")
		}
		return nil
	}
	ours := f.onlyToken && subject != "" && f.held[0].Claims.Subject == subject
	if ours && len(replaced) > 0 {
		// The file keeps its server, so an account of the same name in another cluster will not do.
		ours = slices.ContainsFunc(replaced, func(tok *token.Token) bool {
			return tok.Account == f.held[0].Claims.Account
		})
	}
	rotated := false
	for _, match := range f.held {
		isReplaced := replaced.Contains(match.Claims)
		rotated = rotated || isReplaced
		if w.inPlace && (ours || isReplaced) && (f.onlyToken || f.style == tokenprinters.Kubeconfig) {
			w.old = append(w.old, match.Claims.Value)
		}
	}
	// A token that is folded over lines, or encoded, cannot be swapped as text.
	if bytes.Equal(f.swap(w.old, token.Value{}), f.Content) {
		w.old = nil
	}
	why := ""
	switch {
	case f.overwrite || w.old != nil && rotated:
	case f.ReadErr != nil:
		why = fmt.Sprintf("what it holds is not known (%v)", f.ReadErr)
	case len(bytes.TrimSpace(decodeText(f.Content))) == 0:
	case !rotated && w.isInUse():
		why = "this command's own credentials come from it"
	case f.onlyToken && !ours && !rotated:
		why = "it holds the credential of another subject, or of another cluster"
	case f.onlyToken && (w.old != nil || !w.inPlace):
	case f.style == tokenprinters.Kubeconfig && rotated && !w.inPlace:
		why = "it is a kubeconfig with other entries too; leave out -o to replace only the token in it"
	case f.style == tokenprinters.Kubeconfig:
		why = "it is a kubeconfig with other credentials"
	case len(f.held) > 0:
		why = "it holds more than a token, or an encoded one"
	default:
		why = "it holds something other than a token"
	}
	if why != "" {
		return refuse("will not overwrite %s: %s; choose another file, or pass --overwrite", f.path, why)
	}
	if ours || len(replaced) > 0 {
		return f.KeepReaders()
	}
	return nil
}

// swap returns the content with a new token in place of each old one, and no other byte changed.
func (f *outputFile) swap(old []token.Value, value token.Value) []byte {
	utf16 := func(text string) string { return strings.Join(strings.Split(text, ""), "\x00") }
	var pairs []string
	for _, from := range old {
		pairs = append(pairs, from.Reveal(), value.Reveal(), utf16(from.Reveal()), utf16(value.Reveal()))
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
func (w *credentialWriter) isInUse() bool {
	output, err := os.Stat(w.file.path)
	paths := w.factory.KubeconfigFiles()
	if client, err := w.factory.Connect(); err == nil {
		paths = append(paths, client.Config.BearerTokenFile)
	}
	return err == nil && slices.ContainsFunc(paths, func(path string) bool {
		used, err := os.Stat(path)
		return err == nil && os.SameFile(used, output)
	})
}
