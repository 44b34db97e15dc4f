// Package marks holds the formats of what we store on nodes and pods. The cluster keeps all of
// a drain's state in these two annotations, so that a killed command can be run again.
//
// A new optional field keeps the version. Any other change needs a new one, and a reader for both.
package marks

import (
	"encoding/json"
	"fmt"
)

const version = 1

type header struct {
	Version int `json:"version"`
}

// decode returns nil if the annotation is absent.
func decode[Mark Node | Surge](annotations map[string]string, key string) (*Mark, error) {
	text, marked := annotations[key]
	if !marked {
		return nil, nil
	}
	var found header
	if err := json.Unmarshal([]byte(text), &found); err != nil {
		return nil, fmt.Errorf("annotation %s is damaged: %w", key, err)
	}
	if found.Version != version {
		return nil, fmt.Errorf("annotation %s has format version %d, and this kubectl ops reads only %d", key, found.Version, version)
	}
	var mark Mark
	if err := json.Unmarshal([]byte(text), &mark); err != nil {
		return nil, fmt.Errorf("annotation %s is damaged: %w", key, err)
	}
	return &mark, nil
}

func encode[Mark Node | Surge](mark Mark) string {
	// Marks hold only strings, numbers and times, which always encode.
	text, _ := json.Marshal(mark)
	return string(text)
}
