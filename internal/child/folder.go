package child

import (
	"os"
	"path/filepath"
)

// Folder holds files for programs to read. It goes when it is closed, or when this process dies.
type Folder struct {
	Path    string
	release func()
	secrets []*os.File
}

// NewFolder makes a folder that only the user can read.
func NewFolder() (*Folder, error) {
	path, err := os.MkdirTemp("", "kubectl-ops-")
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, err
	}
	return &Folder{Path: path, release: removeIfWeDie(path)}, nil
}

// Close removes the folder.
func (f *Folder) Close() {
	for _, secret := range f.secrets {
		_ = secret.Close()
	}
	_ = os.RemoveAll(f.Path)
	f.release()
}
