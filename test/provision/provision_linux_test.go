package provision_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/kubectl-ops/kubectl-ops/test/provision"
)

// mirror serves releases in which each program's content is its own path.
type mirror struct {
	corrupt   atomic.Bool
	downloads atomic.Int32
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	program, wantsChecksum := strings.CutSuffix(r.URL.Path, ".sha256")
	switch {
	case !strings.HasPrefix(program, "/v1.2.3/bin/linux/"+runtime.GOARCH+"/"):
		http.NotFound(w, r)
	case wantsChecksum:
		fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(program)))
	case m.corrupt.Load():
		fmt.Fprint(w, "something else")
	default:
		m.downloads.Add(1)
		fmt.Fprint(w, program)
	}
}

func fromMirror(t *testing.T) (*provision.Provisioner, *mirror) {
	m := &mirror{}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	return &provision.Provisioner{Cache: t.TempDir(), ReleaseURL: server.URL, KubernetesVersion: "1.2.3", Log: io.Discard}, m
}

func wantError(t *testing.T, p *provision.Provisioner, text string) {
	t.Helper()
	if _, err := p.Kubernetes(t.Context()); err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func TestConcurrentCallersShareOneDownload(t *testing.T) {
	p, m := fromMirror(t)
	var callers errgroup.Group
	for range 4 {
		callers.Go(func() error {
			path, err := p.Program(t.Context(), "kubeadm")
			if err != nil {
				return err
			}
			if info, err := os.Stat(path); err != nil || info.Mode()&0o100 == 0 {
				return fmt.Errorf("%s is not executable: %v", path, err)
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		t.Fatal(err)
	}
	if got := m.downloads.Load(); got != 5 {
		t.Errorf("%d downloads for five programs", got)
	}
}

func TestCorruptDownloadIsRejectedAndNotCached(t *testing.T) {
	p, m := fromMirror(t)
	m.corrupt.Store(true)
	wantError(t, p, "checksum")

	m.corrupt.Store(false)
	path, err := p.Program(t.Context(), "kube-apiserver")
	if err != nil {
		t.Fatal(err)
	}
	if content, _ := os.ReadFile(path); !strings.HasSuffix(string(content), "/kube-apiserver") {
		t.Errorf("%s holds %q", path, content)
	}
}

func TestUnknownVersionNamesItsURL(t *testing.T) {
	p, _ := fromMirror(t)
	p.KubernetesVersion = "9.9.9"
	wantError(t, p, "/v9.9.9/")
}

func TestFolderComesFirstAndMustBeComplete(t *testing.T) {
	p, m := fromMirror(t)
	p.Folder = t.TempDir()
	wantError(t, p, "has no kube-apiserver")

	want := filepath.Join(p.Folder, "etcd")
	if err := os.WriteFile(want, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	if got, err := p.Program(t.Context(), "etcd"); got != want || m.downloads.Load() > 0 {
		t.Errorf("got %s, %v, after %d downloads", got, err, m.downloads.Load())
	}
}
