package tokens

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Never is the TTL of a token that does not expire.
const Never time.Duration = -1

// Spec describes a token to make. Zero values take the defaults of its Type.
type Spec struct {
	Type           token.Type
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

// Validate reports the first setting that is wrong, or does not fit the type or the
// output, in the words of the flags that set it.
func (s Spec) Validate(output Output) error {
	s = issuerFor(s.Type).withDefaults(s)
	var problems []error
	for _, other := range token.Types() {
		if other != s.Type {
			problems = append(problems, issuerFor(other).validateUnset(s))
		}
	}
	if err := cmp.Or(cmp.Or(problems...), issuerFor(s.Type).validate(s), s.validateNames(), output.validateFor(s.Type, s.Usages)); err != nil {
		return &SpecError{err.Error()}
	}
	return nil
}

// subject returns the user name of the token, if that is known before it is made.
func (s Spec) subject() string {
	if s.ServiceAccount != "" {
		return token.AccountSubject(s.Namespace, s.ServiceAccount)
	}
	return token.Parse(s.Value.Reveal()).Subject
}

func (s Spec) requireAccount() error {
	if s.ServiceAccount == "" && len(s.Roles) == 0 {
		return fmt.Errorf("a %s token needs a service account; name one, or use --type bootstrap for a join token", s.Type)
	}
	return nil
}

func (s Spec) validateNames() error {
	if s.Series != "" && len(validation.IsDNS1123Label(s.Series)) > 0 {
		return errors.New("--name must be at most 63 characters from a-z, 0-9 and '-', with no '-' at either end")
	}
	if token.BootstrapID(s.Series) != "" {
		return errors.New("--name must not look like the name of a bootstrap token's Secret")
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if token.IsManagedLabel(key) {
			return fmt.Errorf("--labels: %s is set by kubectl-ops or by the server", key)
		}
	}
	if problems := metavalidation.ValidateLabels(s.Labels, field.NewPath("--labels")); len(problems) > 0 {
		return problems[0]
	}
	return nil
}

// successorSpec describes a token with the same settings as t, as far as its type takes them.
func successorSpec(t *token.Token, newType token.Type) Spec {
	spec := Spec{
		Type:           newType,
		Namespace:      t.Namespace,
		ServiceAccount: t.Account.Name,
		Series:         t.Series,
		Description:    t.Description,
		Labels:         maps.Clone(t.Labels),
	}
	maps.DeleteFunc(spec.Labels, func(key, _ string) bool { return token.IsManagedLabel(key) || token.IsOwnershipKey(key) })
	if newType != t.Type {
		return spec
	}
	spec.TTL = t.Record.TTL()
	return issuerFor(t.Type).inherit(spec, t)
}
