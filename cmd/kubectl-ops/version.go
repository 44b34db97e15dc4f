package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
)

// stampedVersion is set by the Makefile and by .goreleaser.yaml.
var stampedVersion string //nolint:gochecknoglobals // the linker can set nothing else

// version falls back on what the Go tool recorded, as after go install.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && stampedVersion == "" {
		return info.Main.Version
	}
	return stampedVersion
}

func (a *app) versionCommand() *cobra.Command {
	var output outputFlags
	command := &cobra.Command{
		Use:               "version",
		Short:             "Print the plugin's version",
		Long:              "Print the plugin's version. This needs no cluster.",
		Args:              usageArgs(cobra.NoArgs),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			format, err := output.format()
			if err != nil {
				return err
			}
			return printers.PrintVersion(a.Out, format, printers.Version{
				Version: version(), GoVersion: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
			})
		},
	}
	output.addTo(command, printers.JSON, printers.YAML, printers.JSONPath, printers.GoTemplate)
	return command
}
