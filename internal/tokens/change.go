package tokens

import "strings"

// ObjectKind is a kind of object that this package reads, changes or names.
type ObjectKind string

// The kinds of object.
const (
	SecretKind         ObjectKind = "Secret"
	PodKind            ObjectKind = "Pod"
	NodeKind           ObjectKind = "Node"
	NamespaceKind      ObjectKind = "Namespace"
	ServiceAccountKind ObjectKind = "ServiceAccount"
)

// Ref names an object as kubectl does, such as secret/NAME.
func (k ObjectKind) Ref(name string) string { return strings.ToLower(string(k)) + "/" + name }

func (k ObjectKind) deleteCommand(namespace, name string) string {
	if k == NodeKind || k == NamespaceKind {
		return "kubectl delete " + k.Ref(name)
	}
	return "kubectl delete " + k.Ref(name) + " -n " + namespace
}

// Action is what was done to an object.
type Action string

// The actions of a Change.
const (
	Created Action = "created"
	// Revoked and Pruned are for a token's Secret, Deleted for a pull Secret.
	Revoked Action = "revoked"
	Pruned  Action = "pruned"
	Deleted Action = "deleted"
	// Updated means that a service account lost references to Secrets.
	Updated Action = "updated"
)

// Change is one write to the cluster.
type Change struct {
	Action    Action     `json:"action"`
	Kind      ObjectKind `json:"kind"`
	Namespace string     `json:"namespace"`
	Name      string     `json:"name"`
	Reason    string     `json:"reason,omitempty"`
}
