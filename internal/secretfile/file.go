// Package secretfile replaces a file that holds a credential, so that its readers see it either
// whole and old or whole and new.
package secretfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxSize is more than any kubeconfig or bundle of certificates takes.
const maxSize = 4 << 20

// Read returns the content of a small file. Of a large one it returns the start, and an error.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if len(content) > maxSize {
		err = errors.New("it is larger than 4 MiB")
	}
	return content, err
}

// File is a file as it was when it was opened. It need not exist.
type File struct {
	// Content is what it held, unless ReadErr says why that is not known.
	Content []byte
	ReadErr error

	path string
	// readers is the file whose owner and group the new one takes over, if any.
	readers fs.FileInfo
}

// Open checks that path can be replaced, and leaves it untouched. A symbolic link stays, and its
// target is replaced.
func Open(path string) (*File, error) {
	// Renaming over a device such as /dev/null would replace the device.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	f := &File{path: path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		f.path = target
	}
	f.Content, f.ReadErr = Read(f.path)
	if errors.Is(f.ReadErr, fs.ErrNotExist) {
		f.ReadErr = nil
	}
	return f, f.withNext(nil, os.Remove)
}

// KeepOwnerAndGroup has the new file keep the owner and the group, and a right to read it that
// was given to the group. It fails if we may not.
func (f *File) KeepOwnerAndGroup() error {
	f.readers, _ = os.Stat(f.path)
	return f.withNext(nil, os.Remove)
}

// Replace makes content the file's content, with mode 0600. It fails if the file has changed since
// it was opened: another rotation may have written its token there, and revoked ours.
func (f *File) Replace(content []byte) error {
	return f.withNext(content, func(next string) error {
		folder, err := os.Open(filepath.Dir(f.path))
		// Not every system can lock or sync a folder, and the file is replaced either way.
		if err == nil {
			defer folder.Close()
			defer func() { _ = folder.Sync() }()
			lock(folder)
		}
		if now, _ := Read(f.path); !bytes.Equal(now, f.Content) {
			return errors.New("it was changed meanwhile, perhaps by another rotation")
		}
		return os.Rename(next, f.path)
	})
}

// withNext writes a temporary file beside the real one, and hands its name to finish.
func (f *File) withNext(content []byte, finish func(next string) error) error {
	next, err := os.CreateTemp(filepath.Dir(f.path), ".kubectl-ops-*") // with mode 0600
	if err == nil {
		_, err = next.Write(content)
		if f.readers != nil {
			err = cmp.Or(err, copyReaders(next, f.readers))
		}
		// A rotation revokes the old token next, so the new one must survive a power cut.
		err = cmp.Or(err, next.Sync(), next.Close())
		if err == nil {
			err = finish(next.Name())
		}
		if err != nil {
			_ = os.Remove(next.Name())
		}
	}
	if err == nil {
		return nil
	}
	// The cause alone, since the rest names the temporary file.
	return fmt.Errorf("cannot write %s: %w", f.path, cmp.Or(errors.Unwrap(err), err))
}
