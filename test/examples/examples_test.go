package examples

import (
	"reflect"
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	page := strings.ReplaceAll(`# Title
<!-- exit 3 -->
~~~console
$ kubectl ops plan a \
    --force
NODE
~~~
~~~text
kubectl ops drain NODE
~~~
- In a list:
  <!-- not run: it installs -->
  ~~~sh
  make install
  ~~~
~~~yaml
steps: [{run: kubectl ops version}]
~~~
`, "~~~", "```")
	want := []Example{
		{Line: 3, Script: "kubectl ops plan a \\\n    --force\n", Exit: 3, Run: true},
		{Line: 13, Script: "make install\n"},
		{Line: 16, Script: "kubectl ops version"},
	}
	if got, err := Find(page); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if _, err := Find("<!-- exits 3 -->\n```sh\ntrue\n```\n"); err == nil {
		t.Error("a mistyped comment was accepted")
	}
}

func TestCalls(t *testing.T) {
	got, err := Example{Script: `T=$(kubectl ops tokens create 'a b') && kubectl get pods | kubectl ops drain "n-$N" > out`}.Calls()
	if want := [][]string{{"tokens", "create", "a b"}, {"drain", "n-" + unknown}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
