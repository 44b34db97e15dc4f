package bigcluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

type object interface {
	runtime.Object
	metav1.Object
}

// Dump writes the cluster as kubectl get -o json would, for sizes that a sandbox cannot hold.
func (c Cluster) Dump(w io.Writer) error {
	out, separator := bufio.NewWriter(w), ""
	encoder := json.NewEncoder(out)
	encoder.SetIndent("        ", "    ")
	var failure error
	write := func(o object) {
		kinds, _, err := scheme.Scheme.ObjectKinds(o)
		if err == nil {
			o.GetObjectKind().SetGroupVersionKind(kinds[0])
			o.SetUID(uuid.NewUUID())
			_, _ = out.WriteString(separator) // Flush reports it
			separator, err = ",", encoder.Encode(o)
		}
		failure = errors.Join(failure, err)
	}
	_, _ = out.WriteString(`{"apiVersion": "v1", "items": [`)
	for i := range c.Nodes {
		write(c.Node(i))
	}
	for app := range c.Apps() {
		deployment := c.Deployment(app)
		write(deployment)
		set := ReplicaSet(deployment)
		write(set)
		for replica := range c.replicas() {
			write(c.Pod(app, set, replica))
		}
		if budget := c.Budget(app); budget != nil {
			write(budget)
		}
	}
	_, _ = out.WriteString(`], "kind": "List"}`)
	return errors.Join(failure, out.Flush())
}
