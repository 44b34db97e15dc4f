// Package permissions_test proves each manifest in deploy/rbac by doing its job with it alone.
package permissions_test

import (
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// role is a user whose only rights come from manifests.
type role struct {
	harness.Shell
	e *harness.Env
}

// newRole binds each manifest's rules in the namespace that it names, else in scope, where ""
// is the whole cluster.
func newRole(e *harness.Env, scope string, manifests ...string) role {
	e.T.Helper()
	return role{e.WithRoles(scope, roles, manifests...), e}
}

const roles = "../../../deploy/rbac"

// succeeds runs a command, which must not miss any right.
func (r role) succeeds(args ...string) *harness.Result {
	r.T.Helper()
	return wantComplete(r.Ops(args...))
}

func wantComplete(result *harness.Result) *harness.Result {
	// A revoked legacy token comes with this advice, whatever the rights.
	result.Stderr = strings.ReplaceAll(result.Stderr, "Warning: do not create secret/", "")
	return result.WantExit(0).WantNo("NotChecked", "Warning", "orbidden")
}

// wantExactly checks from the audit log that no request was refused, and that the manifest has
// no resource and no write that went unused. Which of get, list and watch a read takes depends
// on timing and on the size of the cluster. Optional requests, such as "get namespaces", are
// those that the plugin tries and can do without.
func (r role) wantExactly(manifest string, optional ...string) {
	r.T.Helper()
	if !r.e.AtLeast(28) { // older servers refuse to say who is asking, which the plugin can do without
		optional = append(optional, "create selfsubjectreviews")
	}
	requests := r.Requests()
	for _, request := range requests {
		if request.Code == http.StatusForbidden && !slices.Contains(optional, request.Verb+" "+request.Resource) {
			r.T.Errorf("%s lacks %s on %s", manifest, request.Verb, request.Resource)
		}
	}
	for _, document := range harness.ReadRoles(r.T, roles, manifest) {
		for _, rule := range document.Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					if !slices.ContainsFunc(requests, func(request sandbox.Request) bool {
						return (request.Resource == resource || "*/"+path.Base(request.Resource) == resource) && (request.Verb == verb || isRead(request.Verb) && isRead(verb))
					}) {
						r.T.Errorf("%s has no use for %s on %s", manifest, verb, resource)
					}
				}
			}
		}
	}
}

func isRead(verb string) bool { return slices.Contains([]string{"get", "list", "watch"}, verb) }
