package report

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

func TestEveryWaitIsWordedWithValuesThatExist(t *testing.T) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "wait_reasons.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	// The file does not compile by itself, but its constants do.
	checked, _ := (&types.Config{Error: func(error) {}}).Check("report", files, []*ast.File{file}, nil)
	objects := []cluster.Ref{cluster.KindDaemonSet.Named("shop", "agent"), cluster.KindPod.Named("shop", "agent-1")}
	names := sets.New[string]()
	for _, name := range checked.Scope().Names() {
		declared, ok := checked.Scope().Lookup(name).(*types.Const)
		if !ok || !declared.Exported() {
			continue
		}
		reason := WaitReason(constant.StringVal(declared.Val()))
		if names.Has(reason.String()) {
			t.Errorf("two reasons are named %s", reason)
		}
		names.Insert(reason.String())
		for count := range 3 {
			for _, details := range []string{"", "why"} {
				if _, err := reason.For(objects[:count]...).WithDetails(details).word(); err != nil {
					t.Errorf("%s: %v", reason, err)
				}
			}
		}
	}
	if !names.Has("Budget") {
		t.Fatal("found only", names)
	}
}

func TestAWaitKeepsTheClustersText(t *testing.T) {
	const text = "set {{.Name}} or <${HOME}>, 100%s"
	if got := WaitAdmission.For().WithDetails(text).String(); got != "permission: "+text {
		t.Errorf("got %s", got)
	}
}
