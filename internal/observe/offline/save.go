package offline

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
)

// savedKey is the member of a saved List that holds its savedHeader. kubectl ignores it.
const savedKey = "kubectl-ops"

// savedHeader keeps a plan from the file from taking what was never read for what does not exist.
type savedHeader struct {
	// Complete lists each RESOURCE[/NAMESPACE[/NAME]] of which the file has all that there was.
	Complete []string `json:"complete"`
	// Custom has the server's answers about the custom owners of pods, by URL path.
	Custom map[customPath]json.RawMessage `json:"custom,omitempty"`
}

// Recording is an observe.Objects that keeps what another one answers.
type Recording struct {
	from observe.Objects

	lock  sync.Mutex
	store *store
}

// Record starts an empty recording.
func Record(from observe.Objects) *Recording { return &Recording{from: from, store: newStore()} }

// Get implements observe.Objects.
func (r *Recording) Get(ctx context.Context, ref cluster.Ref) (runtime.Object, error) {
	o, err := r.from.Get(ctx, ref)
	r.lock.Lock()
	defer r.lock.Unlock()
	if err == nil {
		r.store.put(o.(object))
	} else if apierrors.IsNotFound(err) {
		r.store.complete.Insert(addressOf(ref))
	}
	return o, err
}

// List implements observe.Objects.
func (r *Recording) List(ctx context.Context, in cluster.Ref, options metav1.ListOptions) (runtime.Object, error) {
	page, err := r.from.List(ctx, in, options)
	if err != nil {
		return nil, err
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	if options.FieldSelector == "" && options.LabelSelector == "" && page.(metav1.ListInterface).GetContinue() == "" {
		r.store.complete.Insert(addressOf(in))
	}
	return page, meta.EachListItem(page, func(item runtime.Object) error {
		r.store.put(item.(object))
		return nil
	})
}

// Document implements observe.Objects.
func (r *Recording) Document(ctx context.Context, path string) ([]byte, error) {
	text, err := r.from.Document(ctx, path)
	r.lock.Lock()
	defer r.lock.Unlock()
	if apierrors.IsNotFound(err) {
		r.store.complete.Insert(path)
	} else if err == nil && json.Valid(text) {
		r.store.putRedacted(customPath(path), text)
	}
	return text, err
}

// Encode returns the recording as Load reads it.
func (r *Recording) Encode() []byte {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.store.list()
}

// Encode returns the input as a Recording of it would.
func (in *Input) Encode() []byte { return in.store.list() }

// list writes JSON, which Load takes at any size, with an object on each line.
// All that it encodes has been decoded from JSON or protobuf, so nothing here can fail.
func (s *store) list() []byte {
	header, _ := json.Marshal(savedHeader{sets.List(s.complete), s.custom})
	list, separator := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"List",%q:%s,"items":[`, savedKey, header), "\n"
	for _, kind := range kinds() {
		for ref, o := range s.all(kind) {
			o.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind())
			if string(o.GetUID()) == addressOf(ref) {
				o.SetUID("") // a manifest stays one
			}
			fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
			redact(fields)
			item, _ := json.Marshal(fields)
			list, separator = append(append(list, separator...), item...), ",\n"
		}
	}
	return append(list, "\n]}\n"...)
}

// redact removes the fields in which people put credentials, wherever a pod or its template is.
func redact(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			redact(element)
		}
	case map[string]any:
		for key, member := range value {
			switch fields, _ := member.(map[string]any); key {
			case "labels", "matchLabels", "nodeSelector", "selector":
				// Their keys are the user's, and may be spelled like a field.
			case "annotations":
				maps.DeleteFunc(fields, func(key string, _ any) bool { return !readByRules(key) })
			case "terminated":
				// It may be the end of the container's log.
				delete(fields, "message")
			case "env", "envFrom", "command", "args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe",
				"volumeAttributes", "options", "mountOptions", "repository", "url", "caBundle":
				delete(value, key)
			default:
				redact(member)
			}
		}
	}
}

func readByRules(annotation string) bool {
	return strings.HasPrefix(annotation, "kubectl-ops/") || slices.Contains([]string{
		corev1.MirrorPodAnnotationKey,
		"karpenter.sh/do-not-disrupt",
		"cluster-autoscaler.kubernetes.io/safe-to-evict",
		"batch.kubernetes.io/job-index-failure-count",
		"meta.helm.sh/release-name",
		"argocd.argoproj.io/tracking-id",
		"vpaUpdates",
	}, annotation)
}
