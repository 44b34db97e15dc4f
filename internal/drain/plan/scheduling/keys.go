package scheduling

import (
	"encoding/binary"
	"slices"
)

// nodesKey is equal for the pods that can use the same nodes, divided into the same domains.
type nodesKey struct {
	topologyKeys, selectors, tolerations string
	honorsTaints                         bool
}

type message[T any] interface {
	*T
	Marshal() ([]byte, error)
}

// encode turns values of an API type into a part of a key.
func encode[T any, Message message[T]](values []T) string {
	key := make([]byte, 0, 256)
	for i := range values {
		// API types always encode, and sort their maps as they do.
		encoded, _ := Message(&values[i]).Marshal()
		key = append(binary.AppendUvarint(key, uint64(len(encoded))), encoded...)
	}
	return string(key)
}

// byValue indexes the nodes or pods that have a label.
func byValue[Item any](items []Item, lookup func(Item) (value string, has bool)) map[string][]Item {
	index := map[string][]Item{}
	for _, item := range items {
		if value, has := lookup(item); has {
			index[value] = append(index[value], item)
		}
	}
	return index
}

// narrow returns the items that have one of the values, if those are fewer than the ones so far. Without
// it, thousands of selectors would each be tried on thousands of nodes or pods.
func narrow[Item any](soFar []Item, index map[string][]Item, values []string) []Item {
	var having []Item
	for _, value := range values {
		if having == nil {
			// A common label is not worth a copy.
			having = slices.Clip(index[value])
		} else {
			having = append(having, index[value]...)
		}
	}
	if len(having) < len(soFar) {
		return having
	}
	return soFar
}
