package tokens

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Never is the TTL of a token that does not expire.
const Never time.Duration = -1

// Spec describes a token to make. Zero values take the defaults of its Type.
type Spec struct {
	Type           Type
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

	Usages []Usage
	Groups []string
}

func (s Spec) withDefaults() Spec {
	switch s.Type {
	case Bootstrap:
		s.Namespace = metav1.NamespaceSystem
		if s.TTL == 0 {
			s.TTL = defaultBootstrapTTL
		}
		if s.Usages == nil {
			s.Usages = Usages()
		}
		if s.Groups == nil && slices.Contains(s.Usages, Authentication) {
			s.Groups = []string{defaultBootstrapGroup}
		}
	case Legacy:
		if s.TTL == 0 {
			s.TTL = Never
		}
	case Bound:
		if s.TTL == 0 {
			s.TTL = defaultBoundTTL
		}
	}
	return s
}

// Validate reports the first setting that is wrong, or does not fit the type or the
// form, in the words of the flags that set it.
func (s Spec) Validate(form Form) error {
	s = s.withDefaults()
	for _, check := range []func() error{s.checkFit, s.checkLifetime, s.checkBootstrap, s.checkNames} {
		if err := check(); err != nil {
			return &SpecError{err.Error()}
		}
	}
	if err := form.fits(s.Type, s.Usages); err != nil {
		return &SpecError{err.Error()}
	}
	return nil
}

func (s Spec) checkFit() error {
	switch {
	case s.Type == Bootstrap && (s.ServiceAccount != "" || s.CreateAccount):
		return errors.New("a bootstrap token has no service account; leave it out, or use --type bound")
	case s.Type != Bootstrap && s.ServiceAccount == "":
		return fmt.Errorf("a %s token needs a service account; name one, or use --type bootstrap for a join token", s.Type)
	case s.Type != Bootstrap && s.Groups != nil:
		return fmt.Errorf("--groups needs --type bootstrap; a %s token has the rights of its service account, so bind a role to that", s.Type)
	case s.Type != Bootstrap && s.Usages != nil:
		return errors.New("--usages needs --type bootstrap; to limit where a bound token is accepted, use --audience")
	case s.Type != Bound && s.Audiences != nil:
		return fmt.Errorf("--audience needs --type bound; a %s token is for the API server alone", s.Type)
	case s.Type != Bound && s.MinTTL != 0:
		return fmt.Errorf("--min-ttl needs --type bound; the server never shortens a %s token", s.Type)
	case slices.Contains(s.Audiences, ""):
		return errors.New("--audience must not be empty; leave it out for the API server's own")
	}
	return nil
}

func (s Spec) checkLifetime() error {
	switch {
	case s.Type == Legacy && s.TTL != Never:
		return errors.New("--ttl does not fit a legacy token, which never expires; use --type bound for one that does")
	case s.Type == Bootstrap && s.TTL != Never && s.TTL < time.Second:
		return errors.New("--ttl must be at least 1s")
	case s.Type != Bound:
		return nil
	case s.TTL == Never:
		return errors.New("a bound token must expire; give a long --ttl such as 365d, or use --type legacy")
	case s.TTL < minBoundTTL:
		return errors.New("--ttl must be at least 10m, the shortest that the server issues; revoke the token to end it sooner")
	case s.TTL > maxBoundTTL:
		return errors.New("--ttl is longer than the server issues; use --type legacy for a token that never expires")
	case s.MinTTL > s.TTL:
		return fmt.Errorf("--min-ttl %s is longer than the TTL of %s", s.MinTTL, s.TTL)
	}
	return nil
}

func (s Spec) checkBootstrap() error {
	switch {
	case s.Type != Bootstrap:
		return nil
	case len(s.Usages) == 0:
		return errors.New("--usages needs authentication, signing or both")
	case len(s.Groups) > 0 && !slices.Contains(s.Usages, Authentication):
		return errors.New("--groups has no effect unless --usages includes authentication")
	}
	for _, group := range s.Groups {
		if !validGroup(group) {
			return fmt.Errorf("--groups: %q is not system:bootstrappers:NAME, with a NAME of a-z, 0-9, ':' and '-'", group)
		}
	}
	return nil
}

func (s Spec) checkNames() error {
	if s.Series != "" && len(validation.IsDNS1123Label(s.Series)) > 0 {
		return errors.New("--name must be at most 63 characters from a-z, 0-9 and '-', with no '-' at either end")
	}
	if bootstrapID(s.Series) != "" {
		return errors.New("--name must not look like the name of a bootstrap token's Secret")
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if isManagedLabel(key) {
			return fmt.Errorf("--labels: %s is set by kubectl-ops or by the server", key)
		}
	}
	if problems := metavalidation.ValidateLabels(s.Labels, field.NewPath("--labels")); len(problems) > 0 {
		return problems[0]
	}
	return nil
}

func isManagedLabel(key string) bool {
	return strings.HasPrefix(key, "kubectl-ops/") || key == lastUsedLabel || key == invalidSinceLabel
}

// successorSpec describes a token like t.
func (t *Token) successorSpec() Spec {
	spec := Spec{
		Type:           t.Type,
		Namespace:      t.Namespace,
		ServiceAccount: t.Account.Name,
		Series:         t.Series,
		Description:    t.Description,
		Labels:         maps.Clone(t.labels),
		TTL:            t.record.ttl(),
		Audiences:      t.Audiences,
	}
	maps.DeleteFunc(spec.Labels, func(key, _ string) bool { return isManagedLabel(key) })
	if t.Type != Bootstrap {
		return spec
	}
	// Empty rather than nil: a token without extra groups must not gain the default one.
	spec.Usages, spec.Groups = t.Usages, []string{}
	if slices.Contains(t.Usages, Authentication) {
		spec.Groups = append(spec.Groups, t.Groups...)
	}
	switch lifetime := t.Expires.Sub(t.Created); {
	case t.Expires.IsZero():
		spec.TTL = Never
	case spec.TTL == 0 && lifetime > 0:
		// Another tool took the expiry from its own clock, a moment before the creation.
		spec.TTL = max(lifetime.Round(time.Minute), time.Minute)
	}
	return spec
}
