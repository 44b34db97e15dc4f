package node

import (
	"cmp"
	"os"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

const mountedToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// findSelf identifies the pod that this program runs in: by its mounted token, else by the
// downward API's usual variables, else by its host name.
func findSelf() plan.Self {
	self := plan.Self{Name: os.Getenv("POD_NAME"), Namespace: os.Getenv("POD_NAMESPACE")}
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		// Alone, POD_NAME is more likely left over from a Helm chart's notes.
		if self.Namespace == "" {
			return plan.Self{}
		}
		return self
	}
	// Without a mounted token, or with an old one that names no pod, the UID stays empty.
	mounted, _ := os.ReadFile(mountedToken)
	if bound := token.Parse(strings.TrimSpace(string(mounted))).BoundTo; bound.Kind == token.PodKind {
		self.UID = bound.UID
	}
	host, _ := os.Hostname()
	self.Name = cmp.Or(self.Name, os.Getenv("HOSTNAME"), host)
	return self
}
