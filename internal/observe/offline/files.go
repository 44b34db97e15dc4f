package offline

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

const (
	// maxInput holds a JSON dump of the largest cluster that Kubernetes supports.
	maxInput = 4 << 30
	// maxDocument bounds what is decoded in one piece, which for YAML takes some thirty times
	// its size in memory. The items of a JSON list are decoded one by one.
	maxDocument = 64 << 20
	// maxParts is more than fit into an object that the API server would take.
	maxParts = 200_000
)

func inputTooLarge() error {
	return fmt.Errorf("the input is over the limit of %d GiB; "+
		"dump only the kinds that a plan reads, or use plan --save", maxInput>>30)
}

func documentTooLarge() error {
	return fmt.Errorf("it is over the limit of %d MiB for one YAML document or one object; "+
		"a list in JSON (kubectl get -o json) may be larger", maxDocument>>20)
}

// inputPath names a file or a directory to read.
type inputPath struct {
	path string
	// found is set if it was not named itself, so that it may well be something else.
	found bool
}

func (f inputPath) String() string {
	if f.path == Stdin {
		return "standard input"
	}
	return f.path
}

// fileList collects the files that some paths stand for.
type fileList struct {
	files []inputPath
	// skipped have the name of a manifest, or may be directories, and were not read.
	skipped []string
	// entered holds the real paths of directories, since links may lead to one many times.
	entered sets.Set[string]
	size    int64
}

// listFiles replaces each directory by the YAML and JSON files below it, and refuses too many bytes
// before any is read.
func listFiles(paths []string) (*fileList, error) {
	list := &fileList{}
	for _, path := range paths {
		before := len(list.files)
		list.entered = sets.New[string]()
		if err := list.addPath(inputPath{path: path}); err != nil {
			return nil, err
		} else if len(list.files) == before {
			return nil, fmt.Errorf("%s has no .yaml, .yml or .json files with objects", path)
		}
	}
	return list, nil
}

func (l *fileList) addPath(f inputPath) error {
	if f == (inputPath{path: Stdin}) {
		l.files = append(l.files, f)
		return nil
	}
	info, err := os.Stat(f.path)
	switch unwanted := f.found && !HasManifestExtension(f.path); {
	case err != nil && unwanted:
		l.skipped = append(l.skipped, f.path)
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", f, errors.Unwrap(err))
	case info.IsDir():
		return l.addDirectory(f.path)
	case unwanted:
	case f.found && (!info.Mode().IsRegular() || strings.HasPrefix(info.Name(), "kustomization.y")):
		l.skipped = append(l.skipped, f.path)
	case l.size+info.Size() > maxInput:
		return fmt.Errorf("%s: %w", f, inputTooLarge())
	default:
		l.files = append(l.files, f)
		l.size += info.Size()
	}
	return nil
}

// addDirectory leaves out hidden files and directories, such as .git and editors' copies.
func (l *fileList) addDirectory(path string) error {
	absolute, _ := filepath.Abs(path)
	target, _ := filepath.EvalSymlinks(absolute) // ReadDir meets the same errors
	if l.entered.Has(target) {
		return nil
	}
	l.entered.Insert(target)
	entries, err := os.ReadDir(path)
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if err := l.addPath(inputPath{path: filepath.Join(path, entry.Name()), found: true}); err != nil {
			return err
		}
	}
	return nil
}

// HasManifestExtension reports whether a file of this name is read when its directory is.
func HasManifestExtension(path string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(path)))
}

// limitedReader fails with an error of its own, where an io.LimitedReader would end the input.
type limitedReader struct {
	io.Reader
	left     int64
	exceeded error
}

func (r *limitedReader) Read(buffer []byte) (int, error) {
	if r.left < 0 {
		return 0, r.exceeded
	}
	n, err := r.Reader.Read(buffer)
	r.left -= int64(n)
	return n, err
}

// withoutLogs drops the container logs that kubectl cluster-info dump prints between its lists.
type withoutLogs struct {
	source  *bufio.Reader
	midLine bool
}

func (r *withoutLogs) Read(buffer []byte) (int, error) {
	const start = "==== START logs for container "
	ahead, err := r.source.Peek(len(start))
	for ; string(ahead) == start && !r.midLine; ahead, err = r.source.Peek(len(start)) {
		if err := r.skipLog(); err != nil {
			return 0, err
		}
	}
	if len(ahead) == 0 {
		return 0, err
	}
	// Stop before any line that may start a log.
	ahead, _ = r.source.Peek(min(len(buffer), r.source.Buffered()))
	if i := bytes.Index(ahead, []byte("\n=")); i >= 0 {
		ahead = ahead[:i+1]
	}
	r.midLine = !bytes.HasSuffix(ahead, []byte("\n"))
	return r.source.Discard(copy(buffer, ahead))
}

func (r *withoutLogs) skipLog() error {
	for {
		// A log need not end with a newline.
		switch line, err := r.source.ReadBytes('\n'); {
		case bytes.Contains(line, []byte("==== END logs for container ")):
			return nil
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		}
	}
}
