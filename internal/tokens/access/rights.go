package access

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// escalationScope says where a right must be held to make its holder an Admin.
type escalationScope int

const (
	// anyNamespace is for rights that control RBAC where they are held.
	anyNamespace escalationScope = iota
	// clusterWide is for rights on resources that have no namespace.
	clusterWide
	// besideAdminAccount is for rights that give those of any service account in their namespace.
	besideAdminAccount
)

// escalation is a right that leads to Admin. Any one of the verbs on any one of the resources is enough.
type escalation struct {
	description      string
	scope            escalationScope
	group            string
	verbs, resources string
	// allNames is set if a rule with resourceNames does not count.
	allNames bool
}

func escalations() []escalation {
	const write = "create update patch"
	const authentication, admission = "authentication.k8s.io", "admissionregistration.k8s.io"
	return []escalation{
		{"do anything", anyNamespace, "*", "*", "*", true},
		{"escalate or bind roles", anyNamespace, rbacv1.GroupName, "escalate bind", "roles clusterroles", false},
		{"write RoleBindings", anyNamespace, rbacv1.GroupName, write, "rolebindings", false},
		{"write ClusterRoleBindings", clusterWide, rbacv1.GroupName, write, "clusterrolebindings", false},
		{"impersonate users or groups", clusterWide, "", "impersonate", "users groups", false},
		{"impersonate users or groups", clusterWide, authentication, "impersonate:user-info", "users groups", false},
		{"impersonate nodes", clusterWide, authentication, "impersonate:arbitrary-node", "nodes", false},
		{"reach the kubelets' API", clusterWide, "", "get create", "nodes/proxy", false},
		{"approve certificates", clusterWide, "certificates.k8s.io",
			"update patch", "certificatesigningrequests/approval", false},
		{"write mutating webhooks", clusterWide, admission, write, "mutatingwebhookconfigurations", false},
		{"write mutating admission policies", clusterWide, admission, write, "mutatingadmissionpolicies", false},
		{"read all Secrets", besideAdminAccount, "", "get list watch", "secrets", true},
		{"impersonate service accounts", besideAdminAccount, "", "impersonate", "serviceaccounts", false},
		{"impersonate service accounts", besideAdminAccount, authentication, "impersonate:serviceaccount",
			"serviceaccounts", false},
		{"request service account tokens", besideAdminAccount, "", "create", "serviceaccounts/token", false},
		{"exec into pods", besideAdminAccount, "", "get create", "pods/exec", false},
		{"run pods", besideAdminAccount, "", write, "pods pods/ephemeralcontainers replicationcontrollers", false},
		{"run pods", besideAdminAccount, "apps", write, "deployments replicasets statefulsets daemonsets", false},
		{"run pods", besideAdminAccount, "batch", write, "jobs cronjobs", false},
	}
}

// allowedBy matches as the RBAC authorizer does. component-helpers' Covers would do too, but takes
// longer over a few thousand roles than listing the tokens does.
func (e escalation) allowedBy(rule rbacv1.PolicyRule) bool {
	return matchesAny(rule.APIGroups, e.group) && matchesAny(rule.Verbs, e.verbs) &&
		matchesAny(rule.Resources, e.resources) && (!e.allNames || len(rule.ResourceNames) == 0)
}

// matchesAny reports whether a list in a rule has one of the words, "*", or "*/" and a word's subresource.
func matchesAny(list []string, words string) bool {
	for word := range strings.SplitSeq(words, " ") {
		_, subresource, isSubresource := strings.Cut(word, "/")
		if slices.Contains(list, "*") || slices.Contains(list, word) ||
			isSubresource && slices.Contains(list, "*/"+subresource) {
			return true
		}
	}
	return false
}

// rights is what the rules of one role allow.
type rights struct {
	escalations []escalation
	// secrets names those that it may read one by one.
	secrets []string
	// onResources and onURLs are the highest levels below Admin, each with a right that gives it.
	onResources, onURLs leveledRight
}

type leveledRight struct {
	level       Level
	description string
}

func rightsOf(rules []rbacv1.PolicyRule) rights {
	r := rights{onResources: leveledRight{level: None}, onURLs: leveledRight{level: None}}
	r.escalations = slices.DeleteFunc(escalations(), func(e escalation) bool {
		return !slices.ContainsFunc(rules, e.allowedBy)
	})
	for _, rule := range rules {
		if (escalation{verbs: "get list watch", resources: "secrets"}).allowedBy(rule) {
			r.secrets = append(r.secrets, rule.ResourceNames...)
		}
		for _, verb := range rule.Verbs {
			r.onResources.raise(verb, rule.Resources)
			r.onURLs.raise(verb, rule.NonResourceURLs)
		}
	}
	return r
}

func (r *leveledRight) raise(verb string, targets []string) {
	level := Write
	if verb == "get" || verb == "list" || verb == "watch" {
		level = Read
	}
	for _, target := range targets {
		if level.Compare(r.level) > 0 && !isDefaultRight(level, target) {
			*r = leveledRight{level, verb + " " + target}
		}
	}
}

// isDefaultRight reports whether Kubernetes gives the right to every user, or to every service account.
func isDefaultRight(level Level, target string) bool {
	const readable = "clustertrustbundles /api /apis /openapi /version /healthz /livez /readyz " +
		"/.well-known/openid-configuration /openid/v1/jwks"
	return strings.HasPrefix(target, "selfsubject") || level == Read &&
		slices.Contains(strings.Fields(readable), strings.TrimRight(strings.TrimSuffix(target, "/*"), "/"))
}

// levelIn returns the level, and the reason for it, of a binding in a namespace or in all.
func (r rights) levelIn(namespace string, hasAdminAccount bool) (Level, string) {
	everywhere, where := namespace == metav1.NamespaceAll, " in namespace "+namespace
	if everywhere {
		where = " in the whole cluster"
	}
	for _, e := range r.escalations {
		switch {
		case e.scope == anyNamespace || everywhere:
			return Admin, "it may " + e.description + where
		case e.scope == besideAdminAccount && hasAdminAccount:
			return Admin, "it may " + e.description + where + ", which has a service account with Admin access"
		}
	}
	highest := r.onResources
	if everywhere && r.onURLs.level.Compare(highest.level) > 0 {
		highest = r.onURLs
	}
	return highest.level, "it may " + highest.description + where
}
