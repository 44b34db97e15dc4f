package provision

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
)

//go:embed machine.sh
var machineScript string

// Machine returns a folder with the kernel, initramfs and disk of a real node. It needs root on Debian.
func (p *Provisioner) Machine(ctx context.Context) (string, error) {
	install := func(ctx context.Context, prefix string) error {
		if err := p.fromConda("kubernetes-node="+p.KubernetesVersion).install(ctx, prefix); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "bash", "-c", machineScript, "machine.sh", prefix))
	}
	entry := fmt.Sprintf("machine-%s-%.4x", p.KubernetesVersion, sha256.Sum256([]byte(machineScript)))
	bin, err := p.cached(ctx, entry, source{"fetching it from Debian and conda-forge", install})
	return filepath.Dir(bin), err
}

// Karpenter returns a folder with Karpenter's provider for simulated nodes, as bin/kwok, and its crds.
func (p *Provisioner) Karpenter(ctx context.Context) (string, error) {
	const module, version = "sigs.k8s.io/karpenter", "1.8.0"
	compile := fromGoInstall(module+"/kwok", version)
	install := func(ctx context.Context, prefix string) error {
		if err := compile.install(ctx, prefix); err != nil {
			return err
		}
		const copyCRDs = `mkdir "$0/crds" && cd "$(go env GOMODCACHE)/$1" && cp pkg/apis/crds/* kwok/apis/crds/* "$0/crds"`
		return run(exec.CommandContext(ctx, "sh", "-c", copyCRDs, prefix, module+"@v"+version))
	}
	bin, err := p.cached(ctx, "karpenter-"+version, source{compile.doing, install})
	return filepath.Dir(bin), err
}
