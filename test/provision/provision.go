// Package provision finds or installs the programs that the sandbox and the
// Makefile run. It caches them outside the checkout and never takes one from PATH.
package provision

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// The environment variables that FromEnvironment reads.
const (
	EnvFolder            = "SANDBOX_BIN_DIR"
	EnvCache             = "SANDBOX_CACHE_DIR"
	EnvKubernetesVersion = "SANDBOX_KUBERNETES_VERSION"
	EnvEtcdVersion       = "SANDBOX_ETCD_VERSION"
	EnvReleaseURL        = "SANDBOX_RELEASE_URL"
)

const (
	defaultKubernetesVersion = "1.34.3"
	defaultReleaseURL        = "https://dl.k8s.io/release"
	// builtEtcdVersion is the one that tools/go.mod pins.
	builtEtcdVersion = "3.6.17"
	kwokVersion      = "0.8.0"
)

// Provisioner says where programs come from and where they are kept.
type Provisioner struct {
	// Folder, if set, holds the Kubernetes programs, and any others that it has.
	Folder string
	Cache  string
	// Conda is the path of micromamba, mamba or conda; empty where there is none.
	Conda             string
	ReleaseURL        string
	KubernetesVersion string
	EtcdVersion       string
	// Log is told of each slow step before it starts.
	Log io.Writer
}

// FromEnvironment configures a Provisioner from the SANDBOX_* variables.
func FromEnvironment() (*Provisioner, error) {
	cache := os.Getenv(EnvCache)
	if cache == "" {
		userCache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%w; set %s", err, EnvCache)
		}
		cache = filepath.Join(userCache, "kubectl-ops")
	}
	cache, err := filepath.Abs(cache)
	if err != nil {
		return nil, err
	}
	return &Provisioner{
		Folder:            os.Getenv(EnvFolder),
		Cache:             cache,
		Conda:             findConda(),
		ReleaseURL:        cmp.Or(os.Getenv(EnvReleaseURL), defaultReleaseURL),
		KubernetesVersion: cmp.Or(os.Getenv(EnvKubernetesVersion), defaultKubernetesVersion),
		EtcdVersion:       cmp.Or(os.Getenv(EnvEtcdVersion), builtEtcdVersion),
		Log:               os.Stderr,
	}, nil
}

func kubernetesPrograms() []string {
	return []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubeadm"}
}

// Kubernetes returns a folder with the control plane's programs, kubectl and kubeadm.
func (p *Provisioner) Kubernetes(ctx context.Context) (string, error) {
	if p.Folder != "" {
		for _, name := range kubernetesPrograms() {
			if !exists(filepath.Join(p.Folder, name)) {
				return "", fmt.Errorf("%s=%s has no %s", EnvFolder, p.Folder, name)
			}
		}
		return filepath.Abs(p.Folder)
	}
	version := p.KubernetesVersion
	source := p.fromReleases()
	if p.Conda != "" {
		source = p.fromConda("kubernetes-server="+version, "kubernetes-client="+version)
	}
	return p.cached(ctx, "kubernetes-"+version, source)
}

// Program returns the path of a Kubernetes program, etcd, kwok, golangci-lint,
// goreleaser or actionlint.
func (p *Provisioner) Program(ctx context.Context, name string) (string, error) {
	if path := filepath.Join(p.Folder, name); p.Folder != "" && exists(path) {
		return filepath.Abs(path)
	}
	bin, err := p.folderOf(ctx, name)
	if err != nil {
		return "", err
	}
	path := filepath.Join(bin, name)
	if !exists(path) {
		return "", fmt.Errorf("%s has no program named %q", bin, name)
	}
	return path, nil
}

func (p *Provisioner) folderOf(ctx context.Context, name string) (string, error) {
	switch name {
	case "etcd":
		source := fromToolsModule("etcd", "go.etcd.io/etcd/server/v3")
		if p.EtcdVersion != builtEtcdVersion {
			source = p.fromConda("etcd=" + p.EtcdVersion)
		}
		return p.cached(ctx, "etcd-"+p.EtcdVersion, source)
	case "kwok":
		return p.cached(ctx, "kwok-"+kwokVersion, fromGoInstall("sigs.k8s.io/kwok/cmd/kwok", kwokVersion))
	case "golangci-lint":
		return p.tool(ctx, name, "2.12.2", "github.com/golangci/golangci-lint/v2/cmd/golangci-lint")
	case "goreleaser":
		return p.tool(ctx, name, "2.11.2", "github.com/goreleaser/goreleaser/v2")
	case "actionlint":
		return p.tool(ctx, name, "1.7.7", "github.com/rhysd/actionlint/cmd/actionlint")
	default:
		return p.Kubernetes(ctx)
	}
}

// tool prefers conda-forge's build, as compiling these takes minutes.
func (p *Provisioner) tool(ctx context.Context, name, version, goPackage string) (string, error) {
	source := fromGoInstall(goPackage, version)
	if p.Conda != "" {
		source = p.fromConda(name + "=" + version)
	}
	return p.cached(ctx, name+"-"+version, source)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
