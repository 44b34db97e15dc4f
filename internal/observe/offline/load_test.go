package offline_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/observe/offline"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func toJSON(t *testing.T, manifest string) string {
	t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(manifest))
	if err != nil {
		t.Fatal(err)
	}
	return string(converted)
}

func TestEveryFormOfTheSameObjectsGivesTheSameFinding(t *testing.T) {
	web, closed := deployment("web", 2), budget("web", "app: web", "minAvailable: 2")
	webJSON, closedJSON := toJSON(t, web), toJSON(t, closed)
	untypedWeb := strings.Replace(webJSON, `"apiVersion":"apps/v1","kind":"Deployment",`, "", 1)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(web+closed, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	const logs = "==== START logs for container main of pod shop/web ====\n{\"kind\": \"no\n---\nunfinished==== END logs for container main of pod shop/web ====\n"
	for name, text := range map[string]string{
		"YAML":                 web + closed,
		"comments and blanks":  "# Source: chart\n---\n\n---\n" + web + "---\n# nothing\n" + closed + "---\n",
		"UTF-8 with a BOM":     "\ufeff" + webJSON + closedJSON,
		"UTF-16 with CRLF":     utf16,
		"carriage returns":     strings.ReplaceAll(web+closed, "\n", "\r"),
		"end markers":          web + "...\n" + closed + "...\n",
		"on the marker's line": "--- " + webJSON + "\n--- " + closedJSON,
		"anchors":              web + strings.Replace(closed, "spec: {", "all: &all {minAvailable: 2}\nspec: {<<: *all, unhealthyPodEvictionPolicy: ~, ", 1),
		"YAML 1.1":             strings.Replace(web, "  replicas:", "  paused: no\n  replicas:", 1) + closed,
		"array":                "[" + webJSON + "," + closedJSON + "]",
		"JSON stream":          webJSON + "\n" + closedJSON,
		"JSON, then YAML":      webJSON + "\n" + closed,
		"List":                 `{"apiVersion":"v1","items":[` + webJSON + "," + closedJSON + `],"kind":"List"}`,
		"List in a List":       `{"kind":"List","apiVersion":"v1","items":[{"kind":"List","apiVersion":"v1","items":[` + webJSON + "]}," + closedJSON + `]}`,
		"typed list":           `{"kind":"DeploymentList","apiVersion":"apps/v1","items":[` + untypedWeb + "]}\n" + logs + `{"kind":"PodList","apiVersion":"v1","items":null}` + closedJSON,
		"logs across buffers":  strings.Repeat(logs, 1000) + webJSON + strings.Repeat(" \n"+logs, 1000) + closedJSON,
		"kind after items":     `{"apiVersion":"apps/v1","items":[` + untypedWeb + `],"kind":"DeploymentList"}` + closedJSON,
		"other kinds":          web + "---\n{apiVersion: v1, kind: Secret, data: 7}\n---\n{apiVersion: example.com/v1, kind: Deployment}\n" + closed,
	} {
		t.Run(name, func(t *testing.T) { wantReasons(t, mustJudge(t, text), report.BudgetNeverAllows) })
	}
}

func TestDirectoriesAreSearchedForYAMLAndJSON(t *testing.T) {
	root := writeFiles(t, map[string]string{
		"web.YAML": deployment("web", 2), "policy/web.json": toJSON(t, budget("web", "app: web", "minAvailable: 2")),
		"README.md": "not: [yaml", ".github/check.yml": "on: push",
	})
	wantReasons(t, mustJudge(t, "", root), report.BudgetNeverAllows)
}

func TestLinksAreFollowedOnce(t *testing.T) {
	root := writeFiles(t, map[string]string{"app/web.yaml": deployment("web", 2), "policy/web.yaml": budget("web", "app: web", "minAvailable: 2")})
	for link, target := range map[string]string{"app/policy": "../policy", "app/self": ".", "policy/back": "../app", "app/lost": "nowhere"} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	result := mustJudge(t, "", filepath.Join(root, "app"))
	wantReasons(t, result, report.BudgetNeverAllows)
	if want := []string{filepath.Join(root, "app/lost")}; !slices.Equal(result.Input.Skipped, want) {
		t.Errorf("skipped %v", result.Input.Skipped)
	}
}

func TestOnlyFilesWithNoObjectsAreSkipped(t *testing.T) {
	web := deployment("web", 1)
	others := map[string]string{
		"version.json": `{"major":"1"}`, "log.json": `{"a":1}` + "\n" + `{"a":2}`, "names.json": `["a"]`, "rows.json": `[{"a":1}]`,
		"page.json": `{"items":[{"a":1}]}`, "schema.json": `{"type":"array","items":{"a":1}}`, "count.json": "7",
		"Chart.yaml": "apiVersion: v2\nname: web", "kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
	}
	for name, text := range others {
		root := writeFiles(t, map[string]string{"web.yaml": web, name: text})
		result := mustJudge(t, "", root)
		wantReasons(t, result, report.Downtime)
		if !slices.Equal(result.Input.Skipped, []string{filepath.Join(root, name)}) {
			t.Errorf("%s: skipped %v", name, result.Input.Skipped)
		}
	}
	for _, text := range []string{"a: 1\n" + web, web + "---\na: 1", toJSON(t, web)[:90], strings.Replace(web, "kind: Deployment\n", "", 1)} {
		if _, err := judge(t, "", plan.Options{}, writeFiles(t, map[string]string{"web.yaml": web, "in.yaml": text})); err == nil {
			t.Errorf("%q was skipped", text)
		}
	}
}

func TestSmallFilesThatStandForLargeOnesAreRefused(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	var labels, budgets, laughs strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&labels, "l%d: v, ", i)
		budgets.WriteString(budget(fmt.Sprint("b", i), "", "minAvailable: 1"))
	}
	for i := range 30 {
		fmt.Fprintf(&laughs, "l%d: &l%[1]d [*l%d, *l%[2]d]\n", i+1, i)
	}
	for name, test := range map[string]struct{ text, want string }{
		"a long string":    {"a: &a " + long + "\nb: [" + strings.Repeat("*a,", 5000) + "]", "aliases add more"},
		"many documents":   {strings.Repeat("---\n{apiVersion: a.b/v1, kind: A, a: &a "+long+", b: ["+strings.Repeat("*a,", 50)+"]}\n", 3), "aliases add more"},
		"aliases of those": {"l0: &l0 a\n" + laughs.String(), "aliases add more"},
		"its own alias":    {"a: &a [*a]", "aliases add more"},
		"lists in lists":   {strings.Repeat(`{"apiVersion":"v1","kind":"List","items":[`, 1000) + strings.Repeat("]}", 1000), "nested more"},
		"empty containers": {`{"apiVersion":"v1","kind":"Pod","spec":{"containers":[` + strings.Repeat("{},", 300_000) + "{}]}}", "nested objects"},
		"a tiny quantity":  {`{"apiVersion":"v1","kind":"Pod","spec":{"overhead":{"cpu":"1e-999999999"}}}`, "exponent"},
		"labels of pods":   {strings.ReplaceAll(deployment("web", 100_000), "tier: front", labels.String()), "names and labels"},
		"budgets of pods":  {deployment("web", 1000) + budgets.String(), "too many to judge"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := judge(t, test.text, plan.Options{}); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAnErrorNamesTheFileAndTheDocument(t *testing.T) {
	web := deployment("web", 2)
	for text, want := range map[string]string{
		"":                               "in.yaml has no objects",
		"NAME   STATUS\nworker Ready\n":  "in.yaml: document 1: it is not a Kubernetes object",
		web + "---\nreplicaCount: 2\n":   "in.yaml: document 2: it is not a Kubernetes object",
		web + "---\nkind: [\n":           "in.yaml: document 2: yaml: line",
		web + web[len("---\n"):]:         `in.yaml: document 1: it has more than one kind`,
		toJSON(t, web)[:90]:              "in.yaml: document 1 is cut short",
		"apiVersion: v1\nitems:\n- {}\n": "in.yaml: document 1: it has items but no kind",
		`{"kind":"List","apiVersion":"v1","items":[` + toJSON(t, web) + `,{"apiVersion":"v1","kind":"Pod"}]}`: `document 1: item 2: a Pod: it has no metadata.name`,
		strings.Replace(web, "replicas: 2", `replicas: "2"`, 1):                                               `document 1: Deployment "web": json: cannot unmarshal string`,
		strings.Replace(budget("web", "", "minAvailable: 1"), "policy/v1", "policy/v1beta1", 1):               "policy/v1beta1 PodDisruptionBudget; use policy/v1",
		asKind(web, "Deployments"): `apps/v1 has no kind "Deployments"`,
		strings.Replace(budget("web", "", "minAvailable: 1"), "policy/", "policy.k8s.io/", 1): "use policy/v1",
		asKind(web, "deployment"):                                                  "use apps/v1 Deployment",
		strings.Replace(web, "apps/v1", "v1", 1):                                   "use apps/v1 Deployment",
		"# export\n" + toJSON(t, web) + "\n" + toJSON(t, web):                      "in.yaml: document 2: yaml: line",
		strings.Replace(web, "apiVersion: apps/v1\n", "", 1):                       "it needs both an apiVersion and a kind",
		strings.Replace(web, "replicas: 2", "replicas: {{ .Values.replicas }}", 1): "line 6: a key is not text",
		budget("web", "", `minAvailable: "1"`):                                     `"1" is neither a number`,
		budget("web", "", "minAvailable: 1, maxUnavailable: 1"):                    "cannot have both",
		deployment("web", 2_000_000_000):                                           "over the limit of 150000 pods",
	} {
		path := filepath.Join(writeFiles(t, map[string]string{"in.yaml": text}), "in.yaml")
		if _, err := judge(t, "", plan.Options{}, path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

// endless repeats a text, and never cuts it.
type endless string

func (e endless) Read(buffer []byte) (int, error) {
	return copy(buffer, strings.Repeat(string(e), len(buffer)/len(e))), nil
}

func TestInputPastTheLimitsIsRefused(t *testing.T) {
	// The YAML parser pays for each character, and this one has four bytes.
	if _, err := offline.Load(t.Context(), []string{offline.Stdin}, endless("😀")); err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Errorf("an endless document: got %v", err)
	}
	path := filepath.Join(writeFiles(t, map[string]string{"huge.json": ""}), "huge.json")
	if err := os.Truncate(path, 5<<30); err != nil {
		t.Fatal(err)
	}
	if _, err := offline.Load(t.Context(), []string{path}, nil); err == nil || !strings.Contains(err.Error(), "limit of 4 GiB") {
		t.Errorf("a huge file: got %v", err)
	}
}

func TestASilentPipeDoesNotOutlastTheContext(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := offline.Load(ctx, []string{offline.Stdin}, silent); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(deployment("web", 2) + budget("web", "app: web", "minAvailable: 2"))
	f.Add(`{"apiVersion":"v1","items":[{"metadata":{"name":"a"},"spec":{"nodeName":"b"}}],"kind":"PodList"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if result, err := judge(t, text, plan.Options{}); err == nil && result.Outcome == "" {
			t.Error("neither an error nor an outcome")
		}
	})
}
