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
