package tokens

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

// kubeadm's defaults.
const (
	defaultBootstrapTTL   = 24 * time.Hour
	defaultBootstrapGroup = "system:bootstrappers:kubeadm:default-node-token"
)

// Usage is something that a bootstrap token may be used for.
type Usage string

// The usages of a bootstrap token. A node needs both to join.
const (
	Authentication Usage = "authentication"
	Signing        Usage = "signing"
)

// Usages returns every Usage.
func Usages() []Usage { return []Usage{Authentication, Signing} }

func (u Usage) key() string { return bootstrapapi.BootstrapTokenUsagePrefix + string(u) }

func joins(usages []Usage) bool {
	return slices.Contains(usages, Authentication) && slices.Contains(usages, Signing)
}

// bootstrapID returns the ID in the name of a bootstrap token's Secret, or "".
func bootstrapID(secretName string) string {
	id, found := strings.CutPrefix(secretName, bootstrapapi.BootstrapTokenSecretPrefix)
	if !found || !bootstraputil.IsValidBootstrapTokenID(id) {
		return ""
	}
	return id
}

// judgeBootstrap never quotes a field in a reason: a misplaced secret may be in any of them.
func judgeBootstrap(token *Token, secret *corev1.Secret, now time.Time) {
	field := func(key string) string { return string(secret.Data[key]) }
	token.Type = Bootstrap
	token.ID = bootstrapID(secret.Name)
	if token.ID != "" {
		token.Subject = bootstrapapi.BootstrapUserPrefix + token.ID
	}

	secretHalf := field(bootstrapapi.BootstrapTokenSecretKey)
	value := token.ID + "." + secretHalf
	switch {
	case secret.Namespace != metav1.NamespaceSystem:
		token.disqualify(Malformed, "the server reads bootstrap tokens only in kube-system")
	case token.ID == "":
		token.disqualify(Malformed, "the name is not bootstrap-token-ID, with an ID of 6 characters from a-z and 0-9")
	case field(bootstrapapi.BootstrapTokenIDKey) != token.ID:
		token.disqualify(Malformed, "token-id differs from the ID in the name"+spaceHint(field(bootstrapapi.BootstrapTokenIDKey)))
	case !bootstraputil.IsValidBootstrapToken(value):
		token.disqualify(Malformed, "token-secret is not 16 characters from a-z and 0-9"+spaceHint(secretHalf))
	default:
		token.Value = NewValue(value)
	}

	if text := field(bootstrapapi.BootstrapTokenExpirationKey); text != "" {
		var err error
		if token.Expires, err = time.Parse(time.RFC3339, text); err != nil {
			token.disqualify(Malformed, "expiration is not an RFC 3339 time such as 2030-01-02T15:04:05Z"+spaceHint(text))
		} else if token.Expires.IsZero() {
			// Year 1 is long past, but would read as "never".
			token.Expires = time.Unix(0, 0)
		}
	}
	token.readGroups(field(bootstrapapi.BootstrapTokenExtraGroupsKey))
	oddity := token.readUsages(secret.Data)
	token.checkDeletion(secret)
	token.checkExpiry(now)
	if token.Status == Valid {
		token.Reason = oddity
	}

	// People paste whole join commands into descriptions.
	token.Description = field(bootstrapapi.BootstrapTokenDescriptionKey)
	if hidden := strings.TrimSpace(secretHalf); len(hidden) >= bootstrapapi.BootstrapTokenSecretBytes {
		token.Description = strings.ReplaceAll(token.Description, hidden, redacted)
	}
}

func (t *Token) readGroups(list string) {
	if list == "" {
		return
	}
	t.Groups = strings.Split(list, ",")
	for i, group := range t.Groups {
		if !validGroup(group) {
			t.disqualify(Malformed, fmt.Sprintf("group %d of auth-extra-groups is not system:bootstrappers:NAME%s", i+1, spaceHint(group)))
		}
	}
}

// validGroup spares the usual group the regular expression, which dominates a long list.
func validGroup(group string) bool {
	return group == defaultBootstrapGroup || bootstraputil.BootstrapGroupRegexp.MatchString(group)
}

// readUsages returns a remark for a token that works, but not as its author may think.
func (t *Token) readUsages(data map[string][]byte) (oddity string) {
	for _, usage := range Usages() {
		switch setting := string(data[usage.key()]); setting {
		case "true":
			t.Usages = append(t.Usages, usage)
		case "", "false":
		default:
			oddity = usage.key() + ` is not exactly "true"` + spaceHint(setting)
			if usage == Authentication {
				t.disqualify(Malformed, oddity)
			}
		}
	}
	switch {
	case len(t.Usages) == 0:
		t.disqualify(Malformed, `no usage is set to "true"`)
	case !slices.Contains(t.Usages, Authentication):
		return "for signing only: it cannot authenticate"
	}
	return oddity
}

func spaceHint(text string) string {
	if strings.TrimSpace(text) != text {
		return " (it has a space or newline around it)"
	}
	return ""
}

// fillBootstrap gives a new Secret a fresh token, and the name that goes with it.
func fillBootstrap(secret *corev1.Secret, spec Spec, now time.Time) error {
	value, err := bootstraputil.GenerateBootstrapToken()
	if err != nil {
		return err
	}
	id, secretHalf, _ := strings.Cut(value, ".")
	secret.Name = bootstraputil.BootstrapTokenSecretName(id)
	secret.Data = map[string][]byte{}
	set := func(key, text string) {
		if text != "" {
			secret.Data[key] = []byte(text)
		}
	}
	set(bootstrapapi.BootstrapTokenIDKey, id)
	set(bootstrapapi.BootstrapTokenSecretKey, secretHalf)
	set(bootstrapapi.BootstrapTokenDescriptionKey, spec.Description)
	set(bootstrapapi.BootstrapTokenExtraGroupsKey, strings.Join(spec.Groups, ","))
	if spec.TTL != Never {
		set(bootstrapapi.BootstrapTokenExpirationKey, timestamp(now.Add(spec.TTL)))
	}
	for _, usage := range spec.Usages {
		set(usage.key(), "true")
	}
	return nil
}
