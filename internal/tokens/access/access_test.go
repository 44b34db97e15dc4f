package access

import (
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func rule(verb, group, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names}
}

// bind gives an account one rule in a namespace, or in the whole cluster.
func (r *RBAC) bind(accountNamespace, account, namespace string, rule rbacv1.PolicyRule) {
	meta := metav1.ObjectMeta{Name: fmt.Sprint("role-", len(r.ClusterRoles))}
	r.ClusterRoles = append(r.ClusterRoles, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}})
	ref, subjects := rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}, []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: accountNamespace, Name: account}}
	if meta.Namespace = namespace; namespace == "" {
		r.ClusterRoleBindings = append(r.ClusterRoleBindings, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects})
	} else {
		r.RoleBindings = append(r.RoleBindings, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: subjects})
	}
}

func TestLevelDependsOnTheRightAndWhereItIsHeld(t *testing.T) {
	for _, c := range []struct {
		rule              rbacv1.PolicyRule
		inShop, inCluster Level
	}{
		{rule("*", "*", "*"), Admin, Admin},
		{rule("bind", rbacv1.GroupName, "clusterroles", "edit"), Admin, Admin},
		{rule("list", "", "secrets"), Read, Admin},
		{rule("get", "*", "*"), Read, Admin},
		{rule("get", "", "secrets", "one"), Read, Read},
		{rule("get", "example.com", "secrets"), Read, Read},
		{rule("impersonate", "", "groups"), Write, Admin},
		{rule("impersonate:user-info", "authentication.k8s.io", "users"), Write, Admin},
		{rule("impersonate:serviceaccount", "authentication.k8s.io", "serviceaccounts"), Write, Admin},
		{rule("patch", "admissionregistration.k8s.io", "mutatingadmissionpolicies"), Write, Admin},
		{rule("create", "", "*/token"), Write, Admin},
		{rule("patch", "apps", "deployments"), Write, Admin},
		{rule("delete", "", "pods"), Write, Write},
		{rule("create", "authorization.k8s.io", "selfsubjectaccessreviews"), None, None},
		{rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}}, None, Read},
		{rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/apis/*", "/version/"}}, None, None},
	} {
		for namespace, want := range map[string]Level{"shop": c.inShop, "": c.inCluster} {
			var rbac RBAC
			rbac.bind("shop", "ci", namespace, c.rule)
			if got := NewEvaluator(rbac).evaluate("system:serviceaccount:shop:ci", nil); got.Level != want || (len(got.Bindings()) == 0) != (want == None) {
				t.Errorf("%s in %q: got %+v, want %s", c.rule.String(), namespace, got, want)
			}
		}
	}
}

func TestActingAsAnAdminAccountIsAdminThroughAnyNumberOfSteps(t *testing.T) {
	var rbac RBAC
	rbac.bind("a", "first", "b", rule("create", "", "pods"))
	rbac.bind("b", "second", "c", rule("get", "", "secrets"))
	rbac.bind("c", "third", "", rule("*", "*", "*"))
	rbac.bind("d", "bystander", "d", rule("get", "", "secrets"))
	e := NewEvaluator(rbac)
	if got := e.evaluate("system:serviceaccount:a:first", nil); got.Level != Admin || !strings.Contains(got.Reason, "run pods in namespace b") {
		t.Errorf("got %+v", got)
	}
	if got := e.evaluate("system:serviceaccount:d:bystander", nil); got.Level != Read {
		t.Errorf("got %+v", got)
	}
}

func TestBindingsOfAUserAndItsGroupsAreMergedHighestFirst(t *testing.T) {
	var rbac RBAC
	rbac.bind("shop", "ci", "shop", rule("get", "", "pods"))
	rbac.bind("shop", "other", "shop", rule("delete", "", "pods"))
	for _, binding := range rbac.RoleBindings {
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "team"})
	}
	got := NewEvaluator(rbac).evaluate("system:serviceaccount:shop:ci", []string{"team"})
	if bindings := got.Bindings(); got.Level != Write || len(bindings) != 2 || bindings[0].Name != "role-1" || bindings[1].Level != Read {
		t.Errorf("got %s from %+v", got.Level, bindings)
	}
}
