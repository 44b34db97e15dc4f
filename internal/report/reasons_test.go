package report

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// constantsOf returns the values of a file's constants of one type.
func constantsOf(t *testing.T, path, typeName string) (values []string) {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	// The file does not compile by itself, but its constants do.
	checked, _ := (&types.Config{Error: func(error) {}}).Check("report", files, []*ast.File{file}, nil)
	for _, name := range checked.Scope().Names() {
		if declared, ok := checked.Scope().Lookup(name).(*types.Const); ok && declared.Type().String() == typeName {
			values = append(values, constant.StringVal(declared.Val()))
		}
	}
	if len(values) == 0 {
		t.Fatal(path, "has no", typeName)
	}
	return values
}

func TestEveryReasonIsListedUnderItsSeverity(t *testing.T) {
	for _, name := range constantsOf(t, "finding.go", "report.Reason") {
		if reason := Reason(name); !slices.Contains(reason.Severity().Reasons(), reason) {
			t.Errorf("Severity.Reasons lacks %s, so --accept would not know it", reason)
		}
	}
}

func TestEveryWaitIsWordedWithValuesThatExist(t *testing.T) {
	objects := []cluster.Ref{cluster.KindDaemonSet.Named("shop", "agent"), cluster.KindPod.Named("shop", "agent-1")}
	names := sets.New[string]()
	for _, value := range constantsOf(t, "wait_reasons.go", "report.WaitReason") {
		reason := WaitReason(value)
		if names.Has(reason.String()) {
			t.Errorf("two reasons are named %s", reason)
		}
		names.Insert(reason.String())
		for count := range 3 {
			for _, details := range []string{"", "why"} {
				wait := reason.For(objects[:count]...).WithDetails(details)
				text, err := wait.word()
				if err != nil || !strings.Contains(value, ": ") || strings.Contains(text, "<nil>") || strings.Contains(text, "$") {
					t.Errorf("%s is worded %q, with error %v", reason, text, err)
				}
			}
		}
	}
}

func TestAWaitKeepsTheClustersText(t *testing.T) {
	const text = "set {{.Name}} or <${HOME}>, 100%s"
	if got := WaitAdmission.For().WithDetails(text).String(); got != "permission: "+text {
		t.Errorf("got %s", got)
	}
}
