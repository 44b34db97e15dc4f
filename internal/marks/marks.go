// Package marks holds the formats of what we store on nodes, pods and Leases. The cluster keeps
// all of a command's state in these annotations, so that a killed command can be run again.
//
// A new optional field keeps the version. Any other change needs a new one, and a reader for both.
package marks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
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

// format is a Node, a Surge or a Run.
type format interface {
	// problem says what makes a mark unusable, and is empty if nothing does.
	problem() string
}

// decode returns nil if the annotation is absent.
func decode[Mark format](annotations map[string]string, key string) (*Mark, error) {
	text, marked := annotations[key]
	if !marked {
		return nil, nil
	}
	var found header
	var mark Mark
	err := json.Unmarshal([]byte(text), &found)
	if err == nil && found.Version != version {
		return nil, versionError{key, found.Version}
	}
	if err := cmp.Or(err, json.Unmarshal([]byte(text), &mark)); err != nil {
		return nil, fmt.Errorf("annotation %s is damaged: %w", key, err)
	}
	if problem := mark.problem(); problem != "" {
		return nil, fmt.Errorf("annotation %s is damaged: %s", key, problem)
	}
	return &mark, nil
}

func encode(mark format) string {
	// Marks hold only strings, numbers and times, which always encode.
	text, _ := json.Marshal(mark)
	return string(text)
}

const (
	// maxMarkSize is a quarter of what the server allows for all of an object's annotations.
	maxMarkSize = 64 << 10
	maxHolds    = 16
	maxTextSize = 1 << 10
)

// Truncate cuts a reason or a message to the size that a mark has room for.
func Truncate(text string) string {
	if len(text) <= maxTextSize {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextSize], "") + "..."
}

// halve reports whether the list had anything to drop.
func halve[T any](list *[]T) bool {
	length := len(*list)
	*list = (*list)[:length/2]
	return length > 0
}

// isObjectName reports whether a request could be made for the object.
func isObjectName(namespace, name string) bool {
	return namespace != "" && name != "" &&
		len(content.IsPathSegmentName(namespace))+len(content.IsPathSegmentName(name)) == 0
}
