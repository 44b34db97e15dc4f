//go:build !linux

package child

import "os"

// WriteSecret writes a file that only the user can read.
func (f *Folder) WriteSecret(path string, content []byte) error {
	return os.WriteFile(path, content, 0o600)
}
