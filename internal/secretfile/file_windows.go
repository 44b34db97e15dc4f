package secretfile

import (
	"io/fs"
	"os"
)

// copyReaders has nothing to do: a new file takes the access list of its folder.
func copyReaders(*os.File, fs.FileInfo) error { return nil }

func lock(*os.File) {}
