package provision

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

func (p *Provisioner) fromReleases() source {
	return source{"downloading it from " + p.ReleaseURL, func(ctx context.Context, prefix string) error {
		if runtime.GOOS != "linux" {
			return fmt.Errorf("the control plane is released for Linux only; install micromamba or set %s", EnvFolder)
		}
		bin := filepath.Join(prefix, "bin")
		if err := os.MkdirAll(bin, 0o755); err != nil {
			return err
		}
		for _, name := range kubernetesPrograms() {
			url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", p.ReleaseURL, p.KubernetesVersion, runtime.GOARCH, name)
			if err := downloadProgram(ctx, url, filepath.Join(bin, name)); err != nil {
				return err
			}
		}
		return nil
	}}
}

// downloadProgram makes the file executable only once it matches its published checksum.
func downloadProgram(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(download(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return fmt.Errorf("%s has checksum %s, not the published %s", url, got, want)
	}
	return os.Chmod(path, 0o755)
}

func download(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	_, err = io.Copy(to, response.Body)
	return err
}
