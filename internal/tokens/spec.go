package tokens

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Never is the TTL of a token that does not expire.
const Never time.Duration = -1

// Spec describes a token to make. Zero values take the defaults of its Type.
type Spec struct {
	Type token.Type
	// Namespace is empty for that of the scope.
	Namespace      string
	ServiceAccount string
	// CreateAccount also makes the service account and its namespace if they are missing.
	CreateAccount bool
	Series        string
	Description   string
	Labels        map[string]string

	TTL time.Duration
	// MinTTL is the least that the server may shorten a bound token's TTL to.
	MinTTL    time.Duration
	Audiences []string
	// Roles are bound to a temporary service account, for as long as the token's Secret exists.
	Roles []Role

	Usages []token.Usage
	Groups []string
	// Value is a bootstrap token that the user chose.
	Value token.Value

	// predecessor is set by a rotation. generation counts the tokens before this one.
	predecessor *token.Token
	generation  int
}

// withDefaults fills in the settings that are unset. Those of a bootstrap token are kubeadm's.
func (s Spec) withDefaults() Spec {
	lifetimes := map[token.Type]time.Duration{
		token.Bound: time.Hour, token.Legacy: Never, token.Bootstrap: 24 * time.Hour,
	}
	s.TTL, s.Roles = cmp.Or(s.TTL, lifetimes[s.Type]), slices.Clone(s.Roles)
	for i, role := range s.Roles {
		s.Roles[i].Namespace = cmp.Or(role.Namespace, s.Namespace)
	}
	if s.Type != token.Bootstrap {
		return s
	}
	s.Namespace = metav1.NamespaceSystem
	if s.Usages == nil {
		s.Usages = token.Usages()
	}
	if s.Groups == nil && slices.Contains(s.Usages, token.Authentication) {
		s.Groups = []string{token.DefaultBootstrapGroup}
	}
	return s
}

// Validate reports the first setting that is wrong, or does not fit the type or the
// output, in the words of the flags that set it.
func (s Spec) Validate(output Output) error {
	migration := s.migrationProblem()
	s = s.withDefaults()
	problem := cmp.Or(migration, s.typeProblem(), s.ttlProblem(), s.nameProblem(), output.problemWith(s.Type, s.Usages))
	if problem != "" {
		return token.InputError(problem)
	}
	return nil
}

func (s Spec) typeProblem() string {
	bootstrap, bound := s.Type == token.Bootstrap, s.Type == token.Bound
	named := s.ServiceAccount != "" || s.CreateAccount
	switch {
	case !bootstrap && s.Groups != nil:
		return fmt.Sprintf("--groups needs --type bootstrap; a %s token has the rights of its service account, "+
			"so bind a role to that", s.Type)
	case !bootstrap && s.Usages != nil:
		return "--usages needs --type bootstrap; to limit where a bound token is accepted, use --audience"
	case !bound && s.Audiences != nil:
		return fmt.Sprintf("--audience needs --type bound; a %s token is for the API server alone", s.Type)
	case !bound && s.Roles != nil:
		return fmt.Sprintf("--role and --clusterrole need --type bound; for a %s token, "+
			"bind the role with `kubectl create rolebinding`", s.Type)
	case !bound && s.MinTTL != 0:
		return fmt.Sprintf("--min-ttl is only for bound tokens; the server never shortens a %s token", s.Type)
	case bootstrap && named:
		return "a bootstrap token has no service account; leave it out, or use --type bound"
	case bootstrap && len(s.Usages) == 0:
		return "--usages needs authentication, signing or both"
	case len(s.Groups) > 0 && !slices.Contains(s.Usages, token.Authentication):
		return "--groups has no effect unless --usages includes authentication"
	case slices.Contains(s.Audiences, ""):
		return "--audience must not be empty; leave it out for the API server's own"
	case len(s.Roles) > 0 && named:
		return "--role and --clusterrole would give the roles to all tokens and pods of a named " +
			"service account; leave it out for a temporary one, or use `kubectl create rolebinding`"
	case !bootstrap && s.ServiceAccount == "" && len(s.Roles) == 0:
		return fmt.Sprintf("a %s token needs a service account; name one, or use --type bootstrap for a join token",
			s.Type)
	}
	return ""
}

func (s Spec) ttlProblem() string {
	// The TokenRequest API refuses a lifetime outside these.
	const shortest, longest = 10 * time.Minute, (1 << 32) * time.Second
	switch {
	case s.Type == token.Legacy && s.TTL != Never:
		return "--ttl does not fit a legacy token, which never expires; use --type bound for one that does"
	case s.Type == token.Bootstrap && s.TTL != Never && s.TTL < time.Second:
		return "--ttl must be at least 1s"
	case s.Type != token.Bound:
	case s.TTL == Never:
		return "a bound token must expire; give a long --ttl such as 365d, or use --type legacy"
	case s.TTL < shortest:
		return "--ttl must be at least 10m, the shortest that the server issues; " +
			"revoke the token to end it sooner"
	case s.TTL > longest:
		return "--ttl is longer than the server issues; use --type legacy for a token that never expires"
	case s.MinTTL > s.TTL:
		return fmt.Sprintf("--min-ttl %s is longer than the TTL of %s", s.MinTTL, s.TTL)
	}
	return ""
}

// userName returns the user name of the token, if that is known before it is made.
func (s Spec) userName() string {
	if s.ServiceAccount != "" {
		return token.AccountSubject(s.Namespace, s.ServiceAccount)
	}
	return token.Parse(s.Value.Reveal()).Subject
}

func (s Spec) nameProblem() string {
	if s.Series != "" && len(validation.IsDNS1123Label(s.Series)) > 0 {
		return "--name must be at most 63 characters from a-z, 0-9 and '-', with no '-' at either end"
	}
	if token.BootstrapID(s.Series) != "" {
		return "--name must not look like the name of a bootstrap token's Secret"
	}
	for _, group := range s.Groups {
		if !token.ValidGroup(group) {
			return fmt.Sprintf("--groups: %q is not system:bootstrappers:NAME, with a NAME of a-z, 0-9, ':' and '-'",
				group)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if token.IsManagedLabel(key) {
			return fmt.Sprintf("--labels: %s is set by kubectl-ops or by the server", key)
		}
	}
	if problems := metavalidation.ValidateLabels(s.Labels, field.NewPath("--labels")); len(problems) > 0 {
		return problems[0].Error()
	}
	return ""
}
