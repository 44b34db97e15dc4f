package marks

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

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
func halve[T Claim | ReadyCount | Daemon](list *[]T) bool {
	length := len(*list)
	*list = (*list)[:length/2]
	return length > 0
}

// isObjectName reports whether a request could be made for the object.
func isObjectName(namespace, name string) bool {
	return namespace != "" && name != "" &&
		len(content.IsPathSegmentName(namespace))+len(content.IsPathSegmentName(name)) == 0
}
