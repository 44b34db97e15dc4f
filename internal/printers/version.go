package printers

import (
	"fmt"
	"io"
)

// Version describes a build of the plugin.
type Version struct {
	Version   string `json:"version"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
}

// PrintVersion writes the result of the version command.
func PrintVersion(w io.Writer, format Format, version Version) error {
	if format.Structured() {
		return PrintDocument(w, format, struct {
			Header
			Version
		}{NewHeader("Version"), version}, "")
	}
	_, err := fmt.Fprintf(w, "kubectl ops %s\n", version.Version)
	return err
}
