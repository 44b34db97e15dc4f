package token

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
)

// DefaultBootstrapGroup is the group that kubeadm gives its tokens.
const DefaultBootstrapGroup = "system:bootstrappers:kubeadm:default-node-token"

// Usage is something that a bootstrap token may be used for.
type Usage string

// The usages of a bootstrap token. A node needs both to join.
const (
	Authentication Usage = "authentication"
	Signing        Usage = "signing"
)

// Usages returns every Usage.
func Usages() []Usage { return []Usage{Authentication, Signing} }

// Key returns the key in a Secret that switches the usage on.
func (u Usage) Key() string { return bootstrapapi.BootstrapTokenUsagePrefix + string(u) }

// CanJoin reports whether a node can join with a token that has these usages.
func CanJoin(usages []Usage) bool {
	return slices.Contains(usages, Authentication) && slices.Contains(usages, Signing)
}

// BootstrapID returns the ID in the name of a bootstrap token's Secret, or "".
func BootstrapID(secretName string) string {
	id, found := strings.CutPrefix(secretName, bootstrapapi.BootstrapTokenSecretPrefix)
	if !found || !bootstraputil.IsValidBootstrapTokenID(id) {
		return ""
	}
	return id
}

// parseBootstrap never quotes a field in a reason: a misplaced secret may be in any of them.
func parseBootstrap(t *Token, secret *corev1.Secret, now time.Time) {
	field := func(key string) string { return string(secret.Data[key]) }
	t.Type = Bootstrap
	t.ID = BootstrapID(secret.Name)
	if t.ID != "" {
		t.Subject = bootstrapapi.BootstrapUserPrefix + t.ID
	}

	id, secretHalf := field(bootstrapapi.BootstrapTokenIDKey), field(bootstrapapi.BootstrapTokenSecretKey)
	value := t.ID + "." + secretHalf
	t.trimmedValue = NewValue(strings.TrimSpace(value))
	t.Description = field(bootstrapapi.BootstrapTokenDescriptionKey)
	switch {
	case secret.Namespace != metav1.NamespaceSystem:
		t.mark(Malformed, "the server reads bootstrap tokens only in kube-system")
	case t.ID == "":
		t.mark(Malformed, "the name is not bootstrap-token-ID, with an ID of 6 characters from a-z and 0-9")
	case id != t.ID:
		t.mark(Malformed, "token-id differs from the ID in the name"+spaceHint(id))
	case !bootstraputil.IsValidBootstrapToken(value):
		t.mark(Malformed, "token-secret is not 16 characters from a-z and 0-9"+spaceHint(secretHalf))
	default:
		t.Value = NewValue(value)
	}

	if text := field(bootstrapapi.BootstrapTokenExpirationKey); text != "" {
		var err error
		t.Expires, err = time.Parse(time.RFC3339, text)
		if err != nil {
			t.mark(Malformed, "expiration is not an RFC 3339 time such as 2030-01-02T15:04:05Z"+spaceHint(text))
		} else if t.Expires.IsZero() {
			// Year 1 is long past, but would read as "never".
			t.Expires = time.Unix(0, 0)
		}
	}
	t.readGroups(field(bootstrapapi.BootstrapTokenExtraGroupsKey))
	t.readUsages(secret.Data)
	t.checkDeletion(secret)
	t.checkExpiry(now)

	// People paste whole join commands into descriptions.
	if hidden := strings.TrimSpace(secretHalf); len(hidden) >= bootstrapapi.BootstrapTokenSecretBytes {
		t.Description = strings.ReplaceAll(t.Description, hidden, Redacted)
	}
}

func (t *Token) readGroups(list string) {
	if list == "" {
		return
	}
	t.Groups = strings.Split(list, ",")
	for i, group := range t.Groups {
		if !ValidGroup(group) {
			t.mark(Malformed,
				fmt.Sprintf("group %d of auth-extra-groups is not system:bootstrappers:NAME%s", i+1, spaceHint(group)))
		}
	}
}

// ValidGroup reports whether a bootstrap token may have the group. The default group skips the
// regular expression, which would take most of the time of a long list.
func ValidGroup(group string) bool {
	return group == DefaultBootstrapGroup || bootstraputil.BootstrapGroupRegexp.MatchString(group)
}

func (t *Token) readUsages(data map[string][]byte) {
	for _, usage := range Usages() {
		switch setting := string(data[usage.Key()]); setting {
		case "true":
			t.Usages = append(t.Usages, usage)
		case "", "false":
		default:
			problem := usage.Key() + ` is not exactly "true"` + spaceHint(setting)
			if usage == Authentication {
				t.mark(Malformed, problem)
			}
			t.note(problem)
		}
	}
	switch {
	case t.OwnsKubeadmCerts():
		t.note("kubeadm's timer for secret/kubeadm-certs: it cannot authenticate, and that Secret is deleted with it")
	case len(t.Usages) == 0:
		t.mark(Malformed, `no usage is set to "true"`)
	case !t.Authenticates():
		t.note("for signing only: it cannot authenticate")
	}
}

func spaceHint(text string) string {
	if strings.TrimSpace(text) != text {
		return " (it has a space or newline around it)"
	}
	return ""
}

// Authenticates is false for a bootstrap token that lacks the usage Authentication.
func (t *Token) Authenticates() bool {
	return t.Type != Bootstrap || slices.Contains(t.Usages, Authentication)
}

// OwnsKubeadmCerts reports whether this is the token that `kubeadm init --upload-certs` makes only
// so that the Secret with the control plane's certificates expires.
func (t *Token) OwnsKubeadmCerts() bool {
	return t.Type == Bootstrap && len(t.Usages) == 0 && strings.Contains(t.Description, "kubeadm-certs")
}
