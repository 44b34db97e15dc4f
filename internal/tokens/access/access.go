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

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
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
	return lists.Map(slices.Compact(grants), func(g *grant) Binding { return g.Binding })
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
	// Problem says which of RBAC's objects could not be read, or is "".
	Problem string

	// bySubject has the grants of each user and group, the highest level first.
	bySubject map[subject][]*grant
	grants    []*grant
}

// subject is a user, which may be a service account, or a group.
type subject struct {
	name    string
	isGroup bool
}

// grant is a binding with what its role allows.
type grant struct {
	Binding
	reason   string
	subjects []subject
	rights   rights
}

func compareGrants(a, b *grant) int {
	return cmp.Or(b.Level.Compare(a.Level), cmp.Compare(a.Namespace, b.Namespace),
		cmp.Compare(a.Name, b.Name))
}

// NewEvaluator rates each binding.
func NewEvaluator(rbac RBAC) *Evaluator {
	// A ClusterRole has no namespace. Only the roles that are bound are worked out.
	roles := map[types.NamespacedName]func() rights{}
	for _, role := range rbac.Roles {
		roles[token.NamespacedName(role.Namespace, role.Name)] = lazyRights(role.Rules)
	}
	for _, role := range rbac.ClusterRoles {
		roles[token.NamespacedName("", role.Name)] = lazyRights(role.Rules)
	}

	e := &Evaluator{}
	add := func(kind string, b *rbacv1.RoleBinding) {
		key := token.NamespacedName("", b.RoleRef.Name)
		if b.RoleRef.Kind == "Role" {
			key.Namespace = b.Namespace
		}
		if role, exists := roles[key]; exists {
			subjects := lists.Map(b.Subjects, func(s rbacv1.Subject) subject {
				if s.Kind == rbacv1.ServiceAccountKind {
					s.Name = token.AccountSubject(cmp.Or(s.Namespace, b.Namespace), s.Name)
				}
				return subject{s.Name, s.Kind == rbacv1.GroupKind}
			})
			binding := Binding{kind, b.Namespace, b.Name, b.RoleRef, None}
			e.grants = append(e.grants, &grant{Binding: binding, subjects: subjects, rights: role()})
		}
	}
	for _, binding := range rbac.ClusterRoleBindings {
		add("ClusterRoleBinding", (*rbacv1.RoleBinding)(binding))
	}
	for _, binding := range rbac.RoleBindings {
		add("RoleBinding", binding)
	}
	e.Rate(nil)
	return e
}

func lazyRights(rules []rbacv1.PolicyRule) func() rights {
	return sync.OnceValue(func() rights { return rightsOf(rules) })
}

// ReadsSecretsByName reports whether tokens that are passed to Rate could change a level.
func (e *Evaluator) ReadsSecretsByName() bool {
	return slices.ContainsFunc(e.grants, func(g *grant) bool { return len(g.rights.secrets) > 0 })
}

// Rate sets the level of each binding. Whoever may read a token's Secret by name has the access of
// that token, and whoever can act as the service accounts of a namespace is an Admin if one of those
// is. So it goes on until no level rises.
func (e *Evaluator) Rate(tokens []*token.Token) {
	byName := map[string][]*token.Token{}
	for _, tok := range tokens {
		byName[tok.Name] = append(byName[tok.Name], tok)
	}
	// The controllers' accounts are in kube-system.
	withAdmin := sets.New(metav1.NamespaceAll, metav1.NamespaceSystem)
	for raised := true; raised; {
		raised = false
		e.index(withAdmin)
		for _, g := range e.grants {
			raise := func(level Level, reason string) {
				if level.Compare(g.Level) > 0 {
					g.Level, g.reason, raised = level, reason, true
				}
			}
			raise(g.rights.levelIn(g.Namespace, withAdmin.Has(g.Namespace)))
			for _, name := range g.rights.secrets {
				for _, tok := range byName[name] {
					if cmp.Or(g.Namespace, tok.Namespace) == tok.Namespace {
						raise(e.Of(tok).Level, "it may read secret/"+name+", which holds a token of "+tok.Subject)
					}
				}
			}
		}
	}
}

// index files each grant under its subjects, and adds the namespaces of the Admins to withAdmin.
func (e *Evaluator) index(withAdmin sets.Set[string]) {
	slices.SortFunc(e.grants, compareGrants)
	e.bySubject = map[subject][]*grant{}
	for _, g := range e.grants {
		for _, s := range g.subjects {
			if g.Level != None {
				e.bySubject[s] = append(e.bySubject[s], g)
			}
			if g.Level == Admin {
				withAdmin.Insert(accountNamespace(s.name))
			}
		}
	}
}

// accountNamespace returns the namespace in the name of a service account or of its group, or "".
func accountNamespace(name string) string {
	if parts := strings.Split(name, ":"); len(parts) > 2 && parts[0] == "system" &&
		(parts[1] == "serviceaccount" || parts[1] == "serviceaccounts") {
		return parts[2]
	}
	return ""
}

// Of returns what a token's subject may do, whatever the token's status.
func (e *Evaluator) Of(tok *token.Token) Access {
	if !tok.Authenticates() || tok.Subject == "" {
		return Access{Level: None, Reason: "it cannot authenticate"}
	}
	return e.evaluate(tok.Subject, tok.SubjectGroups())
}

// evaluate returns the access of a user who is in these groups.
func (e *Evaluator) evaluate(user string, groups []string) Access {
	lists := [][]*grant{e.bySubject[subject{user, false}]}
	for _, group := range groups {
		lists = append(lists, e.bySubject[subject{group, true}])
	}
	lists = slices.DeleteFunc(lists, func(list []*grant) bool { return len(list) == 0 })
	if len(lists) == 0 {
		return Access{None, cmp.Or(e.Problem, "no binding gives it more than every user has"), e.Problem != "", nil}
	}
	highest := slices.MinFunc(lists, func(a, b []*grant) int { return compareGrants(a[0], b[0]) })[0]
	return Access{highest.Level, highest.reason, e.Problem != "", lists}
}
