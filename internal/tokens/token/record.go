package token

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// What kubectl-ops stores in a cluster. Every later release must read it.
const (
	boundSecretType corev1.SecretType = "kubectl-ops/bound-token"

	// SeriesLabel holds the name that a user chose for a token and its successors.
	SeriesLabel = "kubectl-ops/series"
	// OriginLabel holds the UID of the first Secret in a chain of rotations that began with no
	// series. It lets a repeated rotation find what a killed one left, without making
	// the old name refer to the successor, which could then be revoked by accident.
	OriginLabel = "kubectl-ops/origin"
	// RecordAnnotation holds a record as JSON.
	RecordAnnotation = "kubectl-ops/token"
	// RequestAnnotation holds a random ID on every object that we create. When the reply
	// to a create is lost, it tells our object from someone else's of the same name.
	RequestAnnotation = "kubectl-ops/request"

	// recordVersion changes only when an older release would misread a record.
	recordVersion = 1
)

// Record is what a Secret's own fields cannot say about its token. It holds no secret.
type Record struct {
	Version int `json:"version"`
	// Generation counts rotations.
	Generation int `json:"generation,omitempty"`
	// Replaces is the predecessor's UID, until the delivery is known to have succeeded.
	Replaces    types.UID `json:"replaces,omitempty"`
	TTLSeconds  int64     `json:"ttlSeconds,omitempty"`
	Description string    `json:"description,omitempty"`

	// The rest belongs to bound tokens. Expires is set once the token has been issued.
	Account   Account   `json:"serviceAccount,omitzero"`
	Audiences []string  `json:"audiences,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
	// SecretUID is the UID that the token is bound to. A Secret restored from a backup has another.
	SecretUID types.UID `json:"secretUID,omitempty"`

	// KeyID names the key that signed the token.
	KeyID string `json:"keyID,omitempty"`
	// OwnsAccount and RoleBindings say what was made for the token, and is deleted with its Secret.
	// A binding in another namespace is NAMESPACE/NAME.
	OwnsAccount  bool     `json:"ownsServiceAccount,omitempty"`
	RoleBindings []string `json:"roleBindings,omitempty"`
}

func readRecord(secret *corev1.Secret) (Record, error) {
	text, found := secret.Annotations[RecordAnnotation]
	if !found {
		return Record{}, errors.New("annotation " + RecordAnnotation + " is missing")
	}
	var r Record
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Version > recordVersion:
		return Record{}, fmt.Errorf("annotation %s has format version %d; upgrade kubectl-ops to read it",
			RecordAnnotation, r.Version)
	case err != nil || r.Version < 1:
		return Record{}, errors.New("annotation " + RecordAnnotation + " is not a token record")
	}
	return r, nil
}

// AddTo stores the record in a Secret's metadata.
func (r Record) AddTo(secret *metav1.ObjectMeta) {
	r.Version = recordVersion
	// Only a year past 9999 would fail, and the server grants no token for that long.
	text, _ := json.Marshal(r)
	metav1.SetMetaDataAnnotation(secret, RecordAnnotation, string(text))
}

// TTL returns the lifetime that the token was made with, or 0 if that is not recorded.
func (r Record) TTL() time.Duration { return time.Duration(r.TTLSeconds) * time.Second }

// IsManagedLabel reports whether kubectl-ops or the control plane sets the label.
func IsManagedLabel(key string) bool {
	return strings.HasPrefix(key, "kubectl-ops/") || key == lastUsedLabel || key == InvalidSinceLabel
}

// IsOwnershipKey reports whether a deployment tool marks its own objects with the label or
// annotation. On a Secret that is not in the tool's source, it could get the Secret pruned.
func IsOwnershipKey(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	isTool := func(tool string) bool { return domain == tool || strings.HasSuffix(domain, "."+tool) }
	return key == "app.kubernetes.io/instance" || key == "app.kubernetes.io/managed-by" || slices.ContainsFunc([]string{
		"addonmanager.kubernetes.io", "applyset.kubernetes.io", "argoproj.io", "configmanagement.gke.io",
		"configsync.gke.io", "fluxcd.io", "helm.sh", "kapp.k14s.io", "objectset.rio.cattle.io", "qbec.io",
		"skaffold.dev", "tanka.dev",
	}, isTool)
}

// managerOf returns Token.Manager. On a Secret that we made, the common labels came from --labels.
func managerOf(secret *corev1.Secret, ours bool) (manager string) {
	for _, keys := range []map[string]string{secret.Labels, secret.Annotations} {
		for key := range keys {
			if IsOwnershipKey(key) && (!ours || !strings.HasPrefix(key, "app.kubernetes.io/")) {
				manager = max(manager, key)
			}
		}
	}
	if owner := metav1.GetControllerOfNoCopy(secret); owner != nil && owner.APIVersion != "v1" {
		return "the owner " + ObjectKind(owner.Kind).Named(owner.Name).String()
	}
	return manager
}
