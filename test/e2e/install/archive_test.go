package install_test

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestReleaseArchiveDrainsANode(t *testing.T) {
	e := harness.New(t)
	dist, unpacked := t.TempDir(), t.TempDir()
	runMake(t, "snapshot", "VERSION=v1.2.3", "GORELEASER_FLAGS=--config "+ownTargetConfig(e, dist))

	name := fmt.Sprintf("kubectl-ops_1.2.3_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	sum := fmt.Sprintf("%x", sha256.Sum256(read(e, dist, name)))
	harness.Equal(t, "checksums.txt", string(read(e, dist, "checksums.txt")), sum+"  "+name+"\n")
	e.Run("tar", "-xzf", filepath.Join(dist, name), "-C", unpacked).WantExit(0)
	harness.Equal(t, "the licence", string(read(e, unpacked, "LICENSE")), string(read(e, checkout, "LICENSE")))
	build, err := buildinfo.ReadFile(filepath.Join(unpacked, "kubectl-ops"))
	e.Check(err)
	harness.Equal(t, "built without cgo", slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}), true)

	var krew struct {
		Metadata struct{ Name string }
		Spec     struct {
			Version   string
			Platforms []struct{ URI, SHA256, Bin string }
		}
	}
	e.Check(yaml.Unmarshal(read(e, dist, "krew/ops.yaml"), &krew))
	harness.Equal(t, "krew's plugin", krew.Metadata.Name+" "+krew.Spec.Version, "ops v1.2.3")
	platform := krew.Spec.Platforms[0]
	harness.Equal(t, "krew's download", filepath.Base(platform.URI)+" "+platform.SHA256+" "+platform.Bin, name+" "+sum+" kubectl-ops")

	shell := installedIn(e, unpacked)
	harness.Equal(t, "version", shell.Ops("version").WantExit(0).Stdout, "kubectl ops v1.2.3\n")
	a, b := e.OldNode("a"), e.Node("b")
	web := e.Deployment("web", 3).On(a).MaxUnavailable("1").Create()
	harness.SameItems(t, "completions", complete(e, shell, "drain "+a), []string{a})
	shell.Ops("drain", a).WantExit(0).WantStdout("node/" + a + " drained")
	harness.Equal(t, "pods left", len(web.Pods().On(a)), 0)
	web.WaitReadyOn(b, 3)
}

// ownTargetConfig copies .goreleaser.yaml with only this machine's target, since each other
// one would compile all of client-go again.
func ownTargetConfig(e *harness.Env, dist string) string {
	var config map[string]any
	e.Check(yaml.Unmarshal(read(e, checkout, ".goreleaser.yaml"), &config))
	build := config["builds"].([]any)[0].(map[string]any)
	harness.Equal(e.T, "released targets", fmt.Sprint(build["goos"], build["goarch"]), "[linux darwin windows] [amd64 arm64]")
	build["goos"], build["goarch"], config["dist"] = []string{runtime.GOOS}, []string{runtime.GOARCH}, dist
	text, err := yaml.Marshal(config)
	e.Check(err)
	path := filepath.Join(e.Dir, "goreleaser.yaml")
	e.Check(os.WriteFile(path, text, 0o644))
	return path
}

func read(e *harness.Env, folder, name string) []byte {
	e.T.Helper()
	content, err := os.ReadFile(filepath.Join(folder, name))
	e.Check(err)
	return content
}
