package tokens

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// What this package stores in a cluster. Every later release must read it.
const (
	boundSecretType corev1.SecretType = "kubectl-ops/bound-token"

	// seriesLabel holds the handle that a user chose for a token and its successors.
	seriesLabel = "kubectl-ops/series"
	// originLabel holds the UID of the first Secret in a line of rotations that has no
	// series. It lets a repeated rotation find what a killed one left, without making
	// the old name a handle by which the successor could be revoked by accident.
	originLabel = "kubectl-ops/origin"
	// recordAnnotation holds a record as JSON.
	recordAnnotation = "kubectl-ops/token"
	// requestAnnotation holds a random ID on every object that we create. When the reply
	// to a create is lost, it tells our object from someone else's of the same name.
	requestAnnotation = "kubectl-ops/request"

	// recordVersion changes only when an older release would misread a record.
	recordVersion = 1
)

// record is what a Secret's own fields cannot say about its token. It holds no secret.
type record struct {
	Version int `json:"version"`
	// Generation counts rotations.
	Generation int `json:"generation,omitempty"`
	// Replaces is the predecessor's UID, until the handover is known to have succeeded.
	Replaces    types.UID `json:"replaces,omitempty"`
	TTLSeconds  int64     `json:"ttlSeconds,omitempty"`
	Description string    `json:"description,omitempty"`

	// The rest belongs to bound tokens. Expires is set once the token has been issued.
	Account   Account   `json:"serviceAccount,omitzero"`
	Audiences []string  `json:"audiences,omitempty"`
	Expires   time.Time `json:"expires,omitzero"`
}

func readRecord(secret *corev1.Secret) (record, error) {
	text, found := secret.Annotations[recordAnnotation]
	if !found {
		return record{}, errors.New("annotation " + recordAnnotation + " is missing")
	}
	var r record
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Version > recordVersion:
		return record{}, fmt.Errorf("annotation %s has format version %d; upgrade kubectl-ops to read it", recordAnnotation, r.Version)
	case err != nil || r.Version < 1:
		return record{}, errors.New("annotation " + recordAnnotation + " is not a token record")
	}
	return r, nil
}

func (r record) encode() (string, error) {
	r.Version = recordVersion
	text, err := json.Marshal(r)
	return string(text), err
}

func (r record) ttl() time.Duration { return time.Duration(r.TTLSeconds) * time.Second }
