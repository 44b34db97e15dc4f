package printers

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// SecretFile is a file that only its owner can read, and that readers see either
// whole and old or whole and new.
type SecretFile struct {
	path string
}

// OpenSecretFile checks that path can be replaced, and leaves it untouched. A symbolic
// link stays, and its target is replaced.
func OpenSecretFile(path string) (*SecretFile, error) {
	// Renaming over a device such as /dev/null would replace the device.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot write %s: it is not a regular file", path)
	}
	file := &SecretFile{path: path}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		file.path = target
	}
	probe, err := file.createBeside()
	if err != nil {
		return nil, file.explain(err)
	}
	return file, file.explain(errors.Join(probe.Close(), os.Remove(probe.Name())))
}

// Replace makes content the file's content, with mode 0600.
func (f *SecretFile) Replace(content []byte) error {
	next, err := f.createBeside()
	if err != nil {
		return f.explain(err)
	}
	_, err = next.Write(content)
	// A rotation revokes the old token next, so the new one must survive a power cut.
	if err = errors.Join(err, next.Sync(), next.Close()); err == nil {
		err = os.Rename(next.Name(), f.path)
	}
	if err != nil {
		_ = os.Remove(next.Name())
		return f.explain(err)
	}
	// Not every system can sync a directory, and the file is in place either way.
	if dir, err := os.Open(filepath.Dir(f.path)); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// createBeside relies on CreateTemp's mode, 0600.
func (f *SecretFile) createBeside() (*os.File, error) {
	return os.CreateTemp(filepath.Dir(f.path), ".kubectl-ops-*")
}

// explain names the user's file rather than the temporary one.
func (f *SecretFile) explain(err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	} else if linkErr, ok := errors.AsType[*os.LinkError](err); ok {
		err = linkErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", f.path, err)
}
