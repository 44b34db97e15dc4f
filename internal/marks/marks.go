// Package marks holds the formats of what we store on nodes, pods and Leases. The cluster keeps
// all of a command's state in these annotations, so that a killed command can be run again.
//
// A new optional field keeps the version. Any other change needs a new one, and a reader for both.
package marks

import (
	"encoding/json"
	"errors"
	"fmt"
)

const version = 1

type header struct {
	Version int `json:"version"`
}

type versionError struct {
	key     string
	version int
}

func (e versionError) Error() string {
	return fmt.Sprintf("annotation %s has format version %d, and this kubectl ops reads only %d",
		e.key, e.version, version)
}

// IsLaterVersion reports whether a mark could not be read because a later release wrote it.
func IsLaterVersion(err error) bool {
	unknown, ok := errors.AsType[versionError](err)
	return ok && unknown.version > version
}

// decode returns nil if the annotation is absent.
func decode[Mark Node | Surge | Run](annotations map[string]string, key string) (*Mark, error) {
	text, marked := annotations[key]
	if !marked {
		return nil, nil
	}
	var found header
	if err := json.Unmarshal([]byte(text), &found); err != nil {
		return nil, fmt.Errorf("annotation %s is damaged: %w", key, err)
	}
	if found.Version != version {
		return nil, versionError{key, found.Version}
	}
	var mark Mark
	if err := json.Unmarshal([]byte(text), &mark); err != nil {
		return nil, fmt.Errorf("annotation %s is damaged: %w", key, err)
	}
	return &mark, nil
}

func encode[Mark Node | Surge | Run](mark Mark) string {
	// Marks hold only strings, numbers and times, which always encode.
	text, _ := json.Marshal(mark)
	return string(text)
}
