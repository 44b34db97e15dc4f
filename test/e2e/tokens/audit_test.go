package tokens_test

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func (e *env) bindClusterRole(role, account string) {
	e.Add(&rbacv1.RoleBinding{
		ObjectMeta: e.meta(account + "-" + role), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: account}},
	})
}

func TestAuditFindsLongLivedAdministrators(t *testing.T) {
	e := newEnv(t)
	e.addAccount("viewer")
	e.bindClusterRole("cluster-admin", "ci")
	e.bindClusterRole("view", "viewer")
	e.addLegacy(e.legacySecret("forever", "ci"))
	e.addLegacy(e.legacySecret("reader", "viewer"))
	short, node := e.create(e.typeArgs("bound")...), e.create(e.typeArgs("bootstrap")...)

	for flags, want := range map[string][]string{
		"--min-access read":                     {"forever", "reader", short.Name},
		"--min-access Admin":                    {"forever", short.Name},
		"--lives-beyond 2h":                     {"forever", "reader", node.Name},
		"--min-access Admin --lives-beyond 90d": {"forever"},
		"--type legacy --type bootstrap":        {"forever", "reader", node.Name},
	} {
		e.wantListed(append(strings.Fields(flags), "-A", "-l", e.mine), want...)
	}
	e.tokens("list", "-l", e.mine, "--min-access=Admin", "--lives-beyond=90d", "--exit-code").WantExit(3).WantStdout("ACCESS", "Admin").WantStderr("other authorizers")
	harness.Equal(t, "bindings", fmt.Sprint(e.list("--access")["reader"].Access.Bindings), "[{RoleBinding "+e.Namespace+" viewer-view}]")
	e.tokens("describe", "forever").WantExit(0).WantStdout("Admin: it may do anything in namespace", "rolebinding/ci-cluster-admin")

	before := len(e.Requests())
	e.list("-A", "--access")
	for _, resource := range []string{"roles", "rolebindings", "clusterroles", "clusterrolebindings"} {
		harness.Equal(t, "lists of "+resource, len(e.Requests()[before:].To("list", resource)), 1)
	}
}

func TestGateDoesNotPassOnWhatItCouldNotJudge(t *testing.T) {
	e := newEnv(t)
	e.create(e.typeArgs("bound")...)
	gate := func(s shell, flags string) *harness.Result {
		return s.tokens("list", append([]string{"-n", e.Namespace, "--exit-code"}, strings.Fields(flags)...)...)
	}
	gate(e.shell, "--min-access Read").WantExit(0)
	gate(e.mayOnSecrets("list"), "--min-access Read").WantExit(1).WantStderr("may not list clusterrolebindings, clusterroles")
	gate(e.mayOnSecrets("list"), "--access").WantExit(1).WantStdout("<unknown>")
	e.tokens("list", "--exit-code", "-n", "no-such-namespace").WantExit(1).WantStderr("does not exist")
	gate(e.shell, "--service-account typo").WantExit(1).WantStderr("does not exist")
	gate(e.shell, "--type legacy,bootstrap -l test="+e.Namespace).WantExit(1).WantStderr("kube-system")

	later := &corev1.Secret{ObjectMeta: e.meta("later"), Type: "kubectl-ops/bound-token"}
	later.Annotations["kubectl-ops/token"] = `{"version":2}`
	e.Add(later)
	gate(e.shell, "--lives-beyond 90d").WantExit(1).WantStderr("secret/later", "upgrade")
	gate(e.shell, "--min-access Admin").WantExit(1).WantStderr("secret/later")
}

func TestLastUsedTellsNeverFromNotRecorded(t *testing.T) {
	e := newEnv(t)
	e.addLegacy(e.legacySecret("idle", "ci"))
	bound := e.create(e.typeArgs("bound")...)
	lastUsed := func(s shell, name string) string {
		return strings.Fields(s.tokens("list", "-n", e.Namespace).WantExit(0).Lines(name)[0])[6]
	}
	harness.Equal(t, "a legacy token is known to be unused", lastUsed(e.shell, "idle") == "<never>", e.AtLeast(27))
	harness.Equal(t, "a bound token", lastUsed(e.shell, bound.Name), "<unknown>")
	harness.Equal(t, "without the right to see since when", lastUsed(e.mayOnSecrets("list"), "idle"), "<unknown>")
}

// right is one question to the authorizer, with the level that a yes means in the whole cluster and in a namespace.
type right struct {
	verb, group, resource  string
	inCluster, inNamespace int
	// actsAsAccounts is set if a yes in a namespace gives the rights of its service accounts.
	actsAsAccounts bool
}

// accessAgreesWithSubjectAccessReview binds random roles to random subjects, and works out each
// token's level from the server's own answers.
func accessAgreesWithSubjectAccessReview(e *env) {
	const none, read, write, admin = 0, 1, 2, 3
	rights := []right{
		{"get", "", "configmaps", read, read, false}, {"delete", "", "configmaps", write, write, false},
		{"get", "", "secrets", admin, read, true}, {"delete", "", "secrets", write, write, false},
		{"get", "apps", "deployments", read, read, false}, {"delete", "apps", "deployments", write, write, false},
		{"create", "apps", "deployments", admin, write, true}, {"create", "", "serviceaccounts/token", admin, write, true},
		{"impersonate", "", "serviceaccounts", admin, write, true}, {"bind", rbacv1.GroupName, "clusterroles", admin, admin, false},
	}
	ctx, random := e.T.Context(), rand.New(rand.NewPCG(15, 0))
	namespaces := []string{e.Namespace + "-a", e.Namespace + "-b"}
	var users []authenticationv1.UserInfo
	subjects := []rbacv1.Subject{{Kind: "Group", Name: "system:authenticated"}, {Kind: "Group", Name: "system:serviceaccounts:nowhere"}}
	var names []string
	for i := range 5 {
		args := []string{"--type=bootstrap", "--groups=system:bootstrappers:edge"}
		if i < 4 {
			args = []string{fmt.Sprint("account-", i), "-n", namespaces[i%2], "--create-service-account"}
			subjects = append(subjects, rbacv1.Subject{Kind: "ServiceAccount", Namespace: namespaces[i%2], Name: args[0]})
		}
		made := e.create(append(args, "--labels=property=access")...)
		review, err := e.Client.AuthenticationV1().TokenReviews().Create(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: made.Token}}, metav1.CreateOptions{})
		e.Check(err)
		users, names = append(users, review.Status.User), append(names, made.Name)
		subjects = append(subjects, rbacv1.Subject{Kind: "User", Name: made.Subject}, rbacv1.Subject{Kind: "Group", Name: review.Status.User.Groups[random.IntN(2)]})
	}
	allowed := func(user authenticationv1.UserInfo, namespace string, r right) bool {
		attributes := &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: r.verb, Group: r.group}
		attributes.Resource, attributes.Subresource, _ = strings.Cut(r.resource, "/")
		review, err := e.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx,
			&authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user.Username, Groups: user.Groups, ResourceAttributes: attributes}}, metav1.CreateOptions{})
		e.Check(err)
		return review.Status.Allowed
	}
	serversLevels := func() []int {
		levels, reach := make([]int, len(users)), make([][]string, len(users))
		for i, user := range users {
			for _, r := range rights {
				if allowed(user, "", r) {
					levels[i] = max(levels[i], r.inCluster)
					continue
				}
				for _, namespace := range namespaces {
					if allowed(user, namespace, r) {
						if levels[i] = max(levels[i], r.inNamespace); r.actsAsAccounts {
							reach[i] = append(reach[i], "system:serviceaccounts:"+namespace)
						}
					}
				}
			}
		}
		for range namespaces {
			for i := range users {
				for j, other := range users {
					if levels[j] == admin && slices.ContainsFunc(other.Groups, func(group string) bool { return slices.Contains(reach[i], group) }) {
						levels[i] = admin
					}
				}
			}
		}
		return levels
	}

	seen := map[string]int{}
	for round := range 12 {
		for i := range 1 + random.IntN(4) {
			r := rights[random.IntN(len(rights))]
			rule := rbacv1.PolicyRule{Verbs: []string{r.verb}, APIGroups: []string{r.group}, Resources: []string{r.resource}}
			switch random.IntN(8) {
			case 0:
				rule.Verbs[0] = "*"
			case 1:
				rule.APIGroups[0] = "*"
			case 2:
				rule.APIGroups[0], rule.Resources[0] = "*", "*"
			}
			meta := metav1.ObjectMeta{Name: fmt.Sprintf("random-%d-%d", round, i), Labels: map[string]string{"property": "access"}}
			bound, ref := []rbacv1.Subject{subjects[random.IntN(len(subjects))]}, rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}
			if kind := random.IntN(4); kind == 0 {
				e.Add(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: bound})
			} else if kind == 1 {
				e.Add(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}})
				meta.Namespace = namespaces[random.IntN(2)]
				e.Add(&rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: bound})
			} else {
				meta.Namespace, ref.Kind = namespaces[random.IntN(2)], "Role"
				e.Add(&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: ref, Subjects: bound})
			}
		}

		listed := e.list("-A", "--access", "-l=property=access")
		var ours []int
		for _, name := range names {
			seen[listed[name].Access.Level]++
			ours = append(ours, slices.Index([]string{none: "None", read: "Read", write: "Write", admin: "Admin"}, listed[name].Access.Level))
		}
		// The authorizer hears of bindings a moment late.
		theirs := serversLevels()
		for deadline := time.Now().Add(10 * time.Second); !slices.Equal(ours, theirs) && time.Now().Before(deadline); {
			theirs = serversLevels()
		}
		if !slices.Equal(ours, theirs) {
			e.T.Fatalf("round %d: we list the levels %v, and the server's answers give %v, for %v\n%s", round, ours, theirs, users,
				e.Kubectl("get", "clusterroles,clusterrolebindings,roles,rolebindings", "-A", "-l=property=access", "-o=yaml").Stdout)
		}
		e.Kubectl("delete", "clusterrolebindings,rolebindings", "-A", "-l=property=access", "--wait=false").WantExit(0)
	}
	harness.Equal(e.T, fmt.Sprint("levels among ", seen), len(seen), 4)
}

func TestReadingATokensSecretGivesItsAccess(t *testing.T) {
	e := newEnv(t)
	e.addLegacy(e.legacySecret("admin-token", "ci"))
	want := map[string]string{}
	for account, c := range map[string]struct {
		rule  rbacv1.PolicyRule
		level string
	}{
		"ci":       {harness.Rule("bind", "roles.rbac.authorization.k8s.io"), "Admin"},
		"thief":    {harness.Rule("get", "secrets", "admin-token"), "Admin"},
		"indirect": {harness.Rule("get", "secrets", "thief-token"), "Admin"},
		"reader":   {harness.Rule("get", "secrets", "password"), "Read"},
	} {
		if account != "ci" {
			e.addAccount(account)
		}
		e.Add(&rbacv1.Role{ObjectMeta: e.meta(account), Rules: []rbacv1.PolicyRule{c.rule}}, &rbacv1.RoleBinding{
			ObjectMeta: e.meta(account), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: account},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: account}},
		})
		want[e.create(account).Name] = c.level
	}
	e.addLegacy(e.legacySecret("thief-token", "thief"))
	// The filter leaves out the Secrets that decide.
	listed := e.list("--access", "--type=bound")
	for name, level := range want {
		harness.Equal(t, name, listed[name].Access.Level, level)
	}
}

func TestListForAnAuditKeepsCellsText(t *testing.T) {
	e := newEnv(t)
	want := map[string]string{}
	var values []string
	for description, cell := range map[string]string{
		"=1+1": "'=1+1", "+a": "'+a", " @b": "' @b", "a, \"b\"\n| c": "a, \"b\"\n| c",
	} {
		made := e.create(e.typeArgs("legacy", "--description", description)...)
		want[made.Name], values = cell, append(values, made.Token)
	}
	list := func(style string) *harness.Result {
		return e.tokens("list", "-A", "-l", e.mine, "--access", "-o", style).WantExit(0).WantNo(values...)
	}
	records, err := csv.NewReader(strings.NewReader(list("csv").Stdout)).ReadAll()
	e.Check(err)
	harness.Equal(t, "records", len(records), 1+len(want))
	for _, record := range records[1:] {
		harness.Equal(t, "description", record[slices.Index(records[0], "DESCRIPTION")], want[record[1]])
	}
	harness.Equal(t, "rows", strings.Count(list("markdown").WantStdout(`\| c`).Stdout, "\n"), 2+len(want))

	fromYAML, err := yaml.YAMLToJSON([]byte(list("yaml").Stdout))
	e.Check(err)
	fromJSON, err := yaml.YAMLToJSON([]byte(list("json").Stdout))
	e.Check(err)
	harness.Equal(t, "YAML", string(fromYAML), string(fromJSON))
	e.tokens("list", "-n", e.Namespace, "-n", "kube-public", "--exit-code").WantExit(2)
	e.tokens("list", "-n", e.Namespace, "-n", e.Namespace, "--exit-code").WantExit(3)
}
