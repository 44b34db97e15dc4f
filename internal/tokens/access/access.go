// Package access works out from RBAC's objects how much a user may do. It makes no requests, and
// knows nothing of other authorizers.
package access

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Level is a rough measure of what a user may do.
type Level string

// The levels.
const (
	// None is what every authenticated user has: discovery, and asking about itself.
	None Level = "None"
	// Read allows get, list or watch on something more.
	Read Level = "Read"
	// Write allows any other verb on something.
	Write Level = "Write"
	// Admin controls the cluster or a namespace, or can obtain the rights of a user that does.
	Admin Level = "Admin"
)

// Levels returns every Level, the lowest first.
func Levels() []Level { return []Level{None, Read, Write, Admin} }

// Compare orders levels from None to Admin.
func (l Level) Compare(other Level) int {
	return slices.Index(Levels(), l) - slices.Index(Levels(), other)
}

// Access is the highest level that any binding gives a user.
type Access struct {
	Level  Level
	Reason string
	// Incomplete is set if some of RBAC's objects could not be read, so the true level may be higher.
	Incomplete bool

	// grants has a list for the user and for each group. They are merged only on demand, because
	// thousands of tokens may be in a group that has thousands of bindings.
	grants [][]*grant
}

// Bindings returns those that give more than None, the highest first.
func (a Access) Bindings() []Binding {
	grants := slices.Concat(a.grants...)
	slices.SortFunc(grants, compareGrants)
	bindings := []Binding{}
	for _, g := range slices.Compact(grants) {
		bindings = append(bindings, g.binding)
	}
	return bindings
}

// Binding is a RoleBinding or a ClusterRoleBinding, with the level that it gives.
type Binding struct {
	Kind      string         `json:"kind"`
	Namespace string         `json:"namespace,omitempty"`
	Name      string         `json:"name"`
	RoleRef   rbacv1.RoleRef `json:"roleRef"`
	Level     Level          `json:"level"`
}

// RBAC holds a cluster's roles and bindings.
type RBAC struct {
	Roles               []*rbacv1.Role
	ClusterRoles        []*rbacv1.ClusterRole
	RoleBindings        []*rbacv1.RoleBinding
	ClusterRoleBindings []*rbacv1.ClusterRoleBinding
}

// Evaluator answers for any number of users, each in the time of a few map lookups.
type Evaluator struct {
	// Each list has the highest level first.
	byUser, byGroup map[string][]*grant
	grants          []*grant
}

// grant is a binding with what its role allows.
type grant struct {
	binding  Binding
	reason   string
	subjects []rbacv1.Subject
	rights   rights
	// viaToken is the access of the strongest token in a Secret that the role may read by name.
	viaToken leveledRight
}

func compareGrants(a, b *grant) int {
	return cmp.Or(b.binding.Level.Compare(a.binding.Level), cmp.Compare(a.binding.Namespace, b.binding.Namespace),
		cmp.Compare(a.binding.Name, b.binding.Name))
}

// NewEvaluator rates each binding.
func NewEvaluator(rbac RBAC) *Evaluator {
	// A ClusterRole has no namespace.
	roles := map[types.NamespacedName]func() rights{}
	addRole := func(role metav1.ObjectMeta, rules []rbacv1.PolicyRule) {
		roles[types.NamespacedName{Namespace: role.Namespace, Name: role.Name}] = sync.OnceValue(func() rights {
			return rightsOf(rules)
		})
	}
	for _, role := range rbac.Roles {
		addRole(role.ObjectMeta, role.Rules)
	}
	for _, role := range rbac.ClusterRoles {
		addRole(role.ObjectMeta, role.Rules)
	}

	var grants []*grant
	addBinding := func(kind string, binding metav1.ObjectMeta, ref rbacv1.RoleRef, subjects []rbacv1.Subject) {
		key := types.NamespacedName{Name: ref.Name}
		if ref.Kind == "Role" {
			key.Namespace = binding.Namespace
		}
		if role, exists := roles[key]; exists {
			grants = append(grants, &grant{
				binding: Binding{kind, binding.Namespace, binding.Name, ref, None}, subjects: subjects, rights: role(),
			})
		}
	}
	for _, binding := range rbac.ClusterRoleBindings {
		addBinding("ClusterRoleBinding", binding.ObjectMeta, binding.RoleRef, binding.Subjects)
	}
	for _, binding := range rbac.RoleBindings {
		addBinding("RoleBinding", binding.ObjectMeta, binding.RoleRef, binding.Subjects)
	}
	e := &Evaluator{grants: grants}
	e.index()
	return e
}

// ReadsSecretsByName reports whether AddTokens could change a level.
func (e *Evaluator) ReadsSecretsByName() bool {
	return slices.ContainsFunc(e.grants, func(g *grant) bool { return len(g.rights.secrets) > 0 })
}

// AddTokens gives whoever may read a token's Secret by name the access of that token.
func (e *Evaluator) AddTokens(tokens []*token.Token) {
	byName := map[string][]*token.Token{}
	for _, tok := range tokens {
		if tok.Authenticates() {
			byName[tok.Name] = append(byName[tok.Name], tok)
		}
	}
	for raised := true; raised; e.index() {
		raised = false
		for _, g := range e.grants {
			for _, name := range g.rights.secrets {
				for _, tok := range byName[name] {
					level := e.Evaluate(tok.Subject, tok.SubjectGroups()).Level
					if level.Compare(g.binding.Level) > 0 &&
						cmp.Or(g.binding.Namespace, tok.Namespace) == tok.Namespace {
						reason := "it may read secret/" + name + ", which holds a token of " + tok.Subject
						g.binding.Level, g.viaToken, raised = level, leveledRight{level, reason}, true
					}
				}
			}
		}
	}
}

// index rates the grants, and files each under its subjects.
func (e *Evaluator) index() {
	rate(e.grants)
	slices.SortFunc(e.grants, compareGrants)
	e.byUser, e.byGroup = map[string][]*grant{}, map[string][]*grant{}
	for _, g := range e.grants {
		for _, subject := range g.subjects {
			switch name := g.subjectName(subject); {
			case g.binding.Level == None:
			case subject.Kind == rbacv1.GroupKind:
				e.byGroup[name] = append(e.byGroup[name], g)
			default:
				e.byUser[name] = append(e.byUser[name], g)
			}
		}
	}
}

// rate sets each grant's level. Whoever can act as the service accounts of a namespace is an Admin
// if one of those is, so it goes on until no further namespace turns out to have one.
func rate(grants []*grant) {
	// The controllers' accounts are in kube-system.
	withAdmin := sets.New(metav1.NamespaceAll, metav1.NamespaceSystem)
	for known := 0; known < withAdmin.Len(); {
		known = withAdmin.Len()
		for _, g := range grants {
			namespace := g.binding.Namespace
			g.binding.Level, g.reason = g.rights.levelIn(namespace, withAdmin.Has(namespace))
			if g.viaToken.level.Compare(g.binding.Level) > 0 {
				g.binding.Level, g.reason = g.viaToken.level, g.viaToken.description
			}
			if g.binding.Level == Admin {
				for _, subject := range g.subjects {
					withAdmin.Insert(accountNamespace(g.subjectName(subject)))
				}
			}
		}
	}
}

// subjectName returns the name of a user or a group.
func (g *grant) subjectName(subject rbacv1.Subject) string {
	if subject.Kind == rbacv1.ServiceAccountKind {
		return "system:serviceaccount:" + cmp.Or(subject.Namespace, g.binding.Namespace) + ":" + subject.Name
	}
	return subject.Name
}

// accountNamespace returns the namespace in the name of a service account or of its group, or "".
func accountNamespace(name string) string {
	if parts := strings.Split(name, ":"); len(parts) > 2 && parts[0] == "system" &&
		(parts[1] == "serviceaccount" || parts[1] == "serviceaccounts") {
		return parts[2]
	}
	return ""
}

// Evaluate returns the access of a user who is in these groups.
func (e *Evaluator) Evaluate(user string, groups []string) Access {
	lists := [][]*grant{e.byUser[user]}
	for _, group := range groups {
		lists = append(lists, e.byGroup[group])
	}
	lists = slices.DeleteFunc(lists, func(list []*grant) bool { return len(list) == 0 })
	if len(lists) == 0 {
		return Access{Level: None, Reason: "no binding gives it more than every user has"}
	}
	highest := slices.MinFunc(lists, func(a, b []*grant) int { return compareGrants(a[0], b[0]) })[0]
	return Access{Level: highest.binding.Level, Reason: highest.reason, grants: lists}
}
