package harness

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// WithRights runs commands as a new user that has only these rights, in all namespaces.
func (s Shell) WithRights(rules ...rbacv1.PolicyRule) Shell {
	s.T.Helper()
	user, err := s.Cluster.NewUser()
	check(s.T, err)
	return s.as(user).Grant(metav1.NamespaceAll, rules...)
}

// Grant gives the shell's user more rights in one namespace, or in all if that is empty.
func (s Shell) Grant(namespace string, rules ...rbacv1.PolicyRule) Shell {
	s.T.Helper()
	check(s.T, s.Cluster.Grant(s.T.Context(), s.User.Name, namespace, rules...))
	return s
}

// Rule spells a right as kubectl create role does: Rule("get,list", "daemonsets.apps"),
// Rule("create", "pods/eviction"), Rule("get", "secrets", "one-name").
func Rule(verbs, resource string, names ...string) rbacv1.PolicyRule {
	resource, group, _ := strings.Cut(resource, ".")
	return rbacv1.PolicyRule{
		Verbs: strings.Split(verbs, ","), APIGroups: []string{group},
		Resources: []string{resource}, ResourceNames: names,
	}
}

// KubectlDrainRights are those that kubectl drain needs.
func KubectlDrainRights() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		Rule("get,list,patch", "nodes"), Rule("get,list", "pods"),
		Rule("create", "pods/eviction"), Rule("get", "daemonsets.apps"),
	}
}

// WithRoles is WithRights for the roles in these manifests of a folder. A role that names no
// namespace is bound in scope.
func (s Shell) WithRoles(scope, folder string, manifests ...string) Shell {
	s.T.Helper()
	user := s.WithRights()
	for _, manifest := range manifests {
		for _, role := range ReadRoles(s.T, folder, manifest) {
			user.Grant(cmp.Or(role.Namespace, scope), role.Rules...)
		}
	}
	return user
}

// ReadRoles reads the Roles and ClusterRoles in FOLDER/MANIFEST.yaml.
func ReadRoles(t testing.TB, folder, manifest string) []rbacv1.Role {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(folder, manifest+".yaml"))
	check(t, err)
	documents := strings.Split(string(text), "\n---\n")
	roles := make([]rbacv1.Role, len(documents))
	for i, document := range documents {
		check(t, yaml.UnmarshalStrict([]byte(document), &roles[i]))
	}
	return roles
}
