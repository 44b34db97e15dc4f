package offline

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// maxAliased bounds what the aliases of all files may add to them. The YAML libraries count only
	// an alias's values and not their length, so they let a small file stand for gigabytes.
	maxAliased = 8 << 20
	// valueSize is what a value counts for, apart from its text.
	valueSize = 16
)

// yamlValues turns parsed YAML into the values that kubectl would send as JSON.
type yamlValues struct {
	// aliased is the size of all that aliases have added so far.
	aliased int
}

// of converts a node. Its aliasDepth is how far it lies below an alias, or 0.
func (y *yamlValues) of(node *yaml.Node, aliasDepth int) (any, error) {
	if aliasDepth > 0 {
		// Counting the depth soon ends an anchor that holds its own alias.
		y.aliased += valueSize + len(node.Value) + aliasDepth
		aliasDepth++
	}
	switch {
	case y.aliased > maxAliased:
		return nil, fmt.Errorf("line %d: its aliases add more than the limit of %d MiB", node.Line, maxAliased>>20)
	case node.Kind == yaml.AliasNode:
		return y.of(node.Alias, max(aliasDepth, 1))
	case node.Kind == yaml.ScalarNode:
		return scalarOf(node)
	}
	values := make([]any, len(node.Content))
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && len(child.Content) > 0 {
			return nil, fmt.Errorf("line %d: a key is not text; if this is a template, render it first", child.Line)
		}
		var err error
		if values[i], err = y.of(child, aliasDepth); err != nil {
			return nil, err
		}
	}
	if node.Kind == yaml.MappingNode {
		return mappingOf(values)
	}
	return values, nil
}

// scalarOf follows YAML 1.1, as kubectl does, in which yes and no are booleans.
func scalarOf(node *yaml.Node) (value any, err error) {
	var truth bool
	switch {
	case node.Tag != "!!str" && node.Tag != "!!timestamp":
		err = node.Decode(&value)
		return value, err
	case node.Style == 0 && len(node.Value) <= len("yes") && node.Decode(&truth) == nil:
		return truth, nil
	default:
		return node.Value, nil
	}
}

// mappingOf takes keys and values in turn. Of two equal keys the later counts, as in kubectl.
func mappingOf(pairs []any) (map[string]any, error) {
	mapping, kinds := make(map[string]any, len(pairs)/2), 0
	for pair := range slices.Chunk(pairs, 2) {
		key, value := fmt.Sprint(pair[0]), pair[1]
		if key == "kind" {
			kinds++
		}
		if key == "<<" {
			merge(mapping, value)
		} else {
			mapping[key] = value
		}
	}
	if kinds > 1 && mapping["apiVersion"] != nil {
		return nil, errors.New(`it has more than one kind; put a line with "---" between objects`)
	}
	return mapping, nil
}

// merge takes in the value of a merge key: a mapping, or several of which the first counts most.
func merge(into map[string]any, value any) {
	switch value := value.(type) {
	case map[string]any:
		maps.Copy(into, value)
	case []any:
		for _, each := range slices.Backward(value) {
			merge(into, each)
		}
	}
}
