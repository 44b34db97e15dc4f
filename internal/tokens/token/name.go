package token

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
)

// InputError says that what the user asked for is wrong in itself, whatever the cluster holds.
type InputError string

func (e InputError) Error() string { return string(e) }

// Name is how a user refers to a token: a Secret's name, a bootstrap token's ID, or a series.
type Name struct {
	Text string
	// SecretOnly is set by the form secret/NAME.
	SecretOnly bool
	// ExcludeSeries is set if the name cannot mean a series.
	ExcludeSeries bool
}

// ParseName reads NAME or secret/NAME. Its errors never quote the text, which may be a
// token typed in the wrong place.
func ParseName(text string) (Name, error) {
	name, typed := trimType(text, "secret", "secrets")
	if err := rejectToken(name); err != nil {
		return Name{}, err
	}
	if !ValidNames(name) {
		return Name{}, InputError("NAME must be a Secret's name, secret/NAME, a bootstrap token's ID or a series: " +
			"only a-z, 0-9, '-' and '.'")
	}
	return Name{Text: name, SecretOnly: typed}, nil
}

// ParseAccountName reads NAME, sa/NAME or serviceaccount/NAME, and never quotes the text in an error.
func ParseAccountName(text string) (string, error) {
	name, _ := trimType(text, "sa", "serviceaccount", "serviceaccounts")
	if rejectToken(name) != nil {
		return "", InputError("a token was given where a service account's name belongs; " +
			"to choose a bootstrap token's value, pipe it to `create --type bootstrap --token-stdin`")
	}
	if !ValidNames(name) {
		return "", InputError("a service account's name has only a-z, 0-9, '-' and '.'; give its namespace with -n")
	}
	return name, nil
}

// ValidNames reports whether each name could be that of a Kubernetes object.
func ValidNames(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) > 0 })
}

func trimType(text string, spellings ...string) (name string, typed bool) {
	kind, rest, found := strings.Cut(text, "/")
	if found && slices.Contains(spellings, strings.ToLower(kind)) {
		return rest, true
	}
	return text, false
}

// rejectToken fails if the text is a token. As a name it would go into a URL, and so into audit logs.
func rejectToken(text string) error {
	switch found := Find(text); {
	case len(found) == 0:
		return nil
	case found[0].Type == Bootstrap:
		return InputError("that is a whole token, not a name; give its ID, " + found[0].ID)
	default:
		return InputError("that is a token, not a name; " +
			"pipe it to `kubectl ops tokens inspect` or `kubectl ops tokens revoke --stdin`")
	}
}

// ObjectKind is a kind of object that a token operation reads, changes or names.
type ObjectKind string

// The kinds of object.
const (
	SecretKind         ObjectKind = "Secret"
	PodKind            ObjectKind = "Pod"
	NodeKind           ObjectKind = "Node"
	NamespaceKind      ObjectKind = "Namespace"
	ServiceAccountKind ObjectKind = "ServiceAccount"
	RoleKind           ObjectKind = "Role"
	ClusterRoleKind    ObjectKind = "ClusterRole"
	RoleBindingKind    ObjectKind = "RoleBinding"
)

// Named returns a reference to the object of this kind and name.
func (k ObjectKind) Named(name string) ObjectRef { return ObjectRef{Kind: k, Name: name} }

// ObjectRef names an object in a token's namespace.
type ObjectRef struct {
	Kind ObjectKind `json:"kind"`
	Name string     `json:"name"`
	// UID is set in the claims of a bound token. The server matches other tokens by their value.
	UID types.UID `json:"uid,omitempty"`
}

// String names the object as kubectl does, such as secret/NAME.
func (r ObjectRef) String() string { return strings.ToLower(string(r.Kind)) + "/" + r.Name }

// DeleteCommand returns the kubectl command that deletes the object.
func (r ObjectRef) DeleteCommand(namespace string) string {
	if r.Kind == NodeKind || r.Kind == NamespaceKind {
		return "kubectl delete " + r.String()
	}
	return "kubectl delete " + r.String() + " -n " + namespace
}
