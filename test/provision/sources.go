package provision

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func findConda() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func (p *Provisioner) fromConda(packages ...string) source {
	return source{"fetching it from conda-forge", func(ctx context.Context, prefix string) error {
		if p.Conda == "" {
			return errors.New("this version needs micromamba, mamba or conda on PATH")
		}
		args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		return run(exec.CommandContext(ctx, p.Conda, append(args, packages...)...))
	}}
}

func fromGoInstall(goPackage, version string) source {
	return source{"compiling it, which takes a few minutes", func(ctx context.Context, prefix string) error {
		cmd := exec.CommandContext(ctx, "go", "install", goPackage+"@v"+version)
		cmd.Env = append(os.Environ(), "GOBIN="+filepath.Join(prefix, "bin"))
		return run(cmd)
	}}
}

// fromToolsModule is for programs whose replace directives rule out go install.
func fromToolsModule(name, goPackage string) source {
	return source{"compiling it, which takes a minute or two", func(ctx context.Context, prefix string) error {
		root, err := ModuleRoot(ctx)
		if err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "go", "build", "-C", filepath.Join(root, "tools"),
			"-o", filepath.Join(prefix, "bin", name), goPackage))
	}}
}

// ModuleRoot returns the top folder of the checkout that holds the working directory.
func ModuleRoot(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	goMod := strings.TrimSpace(string(out))
	if filepath.Base(goMod) != "go.mod" {
		return "", errors.New("run this inside the kubectl-ops checkout")
	}
	return filepath.Dir(goMod), nil
}

// Build compiles one of the checkout's own programs, such as ./cmd/kubectl-ops,
// and returns its path. The path is stable, so an unchanged program is not linked again.
func Build(ctx context.Context, goPackage string) (string, error) {
	root, err := ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", filepath.Base(goPackage))
	unlock, err := Lock(ctx, filepath.Join(filepath.Dir(path), ".lock"), func() {})
	if err != nil {
		return "", err
	}
	defer unlock()
	return path, run(exec.CommandContext(ctx, "go", "build", "-C", root, "-o", path, goPackage))
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
