package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Acceptance is one --accept: a reason, optionally narrowed to a namespace, or to a workload
// or budget in it.
type Acceptance struct {
	Reason          Reason
	Namespace, Name string
}

// AcceptableReasons lists what --accept takes.
func AcceptableReasons() []string { return lists.Strings(append(Stall.Reasons(), Risk.Reasons()...)) }

// ParseAcceptance reads REASON[=NAMESPACE[/NAME]].
func ParseAcceptance(text string) (Acceptance, error) {
	word, scope, scoped := strings.Cut(text, "=")
	namespace, name, named := strings.Cut(scope, "/")
	if scoped && namespace == "" || named && (name == "" || strings.Contains(name, "/")) {
		return Acceptance{}, errors.New("use REASON, REASON=NAMESPACE or REASON=NAMESPACE/NAME")
	}
	reasons := slices.Concat(Blocker.Reasons(), Stall.Reasons(), Risk.Reasons())
	reason := lists.Find(reasons, func(reason Reason) bool { return strings.EqualFold(string(reason), word) })
	if reason == "" {
		return Acceptance{}, fmt.Errorf("unknown reason %q; use one of %s",
			word, strings.Join(AcceptableReasons(), " "))
	}
	if reason.Severity() == Blocker {
		return Acceptance{}, fmt.Errorf("%s is a Blocker, which cannot be accepted; its finding names the fix", word)
	}
	return Acceptance{reason, namespace, name}, nil
}

func (a Acceptance) String() string {
	return string(a.Reason) + Optional("=%s", a.Namespace+Optional("/%s", a.Name))
}

// Acceptances are all of a command's --accept flags.
type Acceptances []Acceptance

// Cover reports whether a finding with this reason about these objects is accepted.
func (list Acceptances) Cover(reason Reason, objects ...cluster.Ref) bool {
	return slices.ContainsFunc(list, func(a Acceptance) bool {
		return a.Reason == reason && (a.Namespace == "" || slices.ContainsFunc(objects, func(object cluster.Ref) bool {
			return object.Namespace == a.Namespace && (a.Name == "" || a.Name == object.Name)
		}))
	})
}

// Apply returns the finding, marked as accepted if the list covers it.
func (list Acceptances) Apply(finding Finding) Finding {
	finding.Accepted = list.Cover(finding.Reason, finding.Objects...)
	return finding
}
