package offline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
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

// Recording is the objects that a client has read.
type Recording struct {
	lock  sync.Mutex
	store *store
}

// Record returns a client like the given one, whose reads go into the recording.
func Record(client *kube.Client) (*kube.Client, *Recording, error) {
	recording := &Recording{store: newStore()}
	config := rest.CopyConfig(client.Config)
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, nil, err
	}
	basePath := strings.TrimSuffix(server.Path, "/")
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{next, basePath, recording} })
	recorded, err := kube.NewClient(config)
	if err != nil {
		return nil, nil, err
	}
	recorded.OnOutage = client.OnOutage
	return recorded, recording, nil
}

type recorder struct {
	next http.RoundTripper
	// basePath is where a gateway, such as Rancher's, serves the cluster.
	basePath  string
	recording *Recording
}

func (r recorder) RoundTrip(sent *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(sent)
	target := *sent.URL
	target.Path = strings.TrimPrefix(target.Path, r.basePath)
	asked, builtIn := parseRequest(&target)
	at, custom := parseCustomPath(target.Path)
	if err != nil || !builtIn && !custom {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if custom {
		r.recording.addCustom(at, response.StatusCode, body)
	} else {
		// What does not decode is not recorded as read, and the client will say what is wrong with it.
		_ = r.recording.add(asked, response.StatusCode, body)
	}
	replayed := *response
	replayed.Body = io.NopCloser(bytes.NewReader(body))
	return &replayed, nil
}

func (r *Recording) addCustom(at customPath, code int, body []byte) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if code == http.StatusNotFound {
		r.store.complete.Insert(string(at))
	} else if code == http.StatusOK && json.Valid(body) {
		r.store.putCustom(at, body)
	}
}

func (r *Recording) add(asked request, code int, body []byte) error {
	r.lock.Lock()
	defer r.lock.Unlock()
	if code == http.StatusNotFound {
		r.store.complete.Insert(asked.address.String())
	}
	if code != http.StatusOK {
		return nil
	}
	expected := asked.answerKind()
	answer, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, &expected, nil)
	if err != nil {
		return err
	}
	put := func(item runtime.Object) error {
		o, ok := item.(object)
		if !ok {
			return fmt.Errorf("the server sent a %T for %s", item, asked.address)
		}
		return r.store.put(asked.kind, o)
	}
	page, err := meta.ListAccessor(answer)
	if err != nil {
		return put(answer)
	}
	if err := meta.EachListItem(answer, put); err != nil {
		return err
	}
	if page.GetContinue() == "" && !asked.query.Has("labelSelector") && !asked.byOtherFields {
		r.store.complete.Insert(asked.address.String())
	}
	return nil
}

// List encodes the recording for Load.
func (r *Recording) List() ([]byte, error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.store.list()
}

// List encodes the input as a Recording of it would be.
func (in *Input) List() ([]byte, error) { return in.store.list() }

// list writes JSON, which Load takes at any size, with an object on each line.
func (s *store) list() ([]byte, error) {
	header, err := json.Marshal(savedHeader{sets.List(s.complete), s.custom})
	if err != nil {
		return nil, err
	}
	list, separator := fmt.Appendf(nil, `{"apiVersion":"v1","kind":"List",%q:%s,"items":[`, savedKey, header), "\n"
	for _, k := range kinds() {
		err := s.each(k, func(o object) error {
			o.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
			if string(o.GetUID()) == k.addressOf(o).String() {
				o.SetUID("") // a manifest stays one
			}
			fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(o)
			if err != nil {
				return err
			}
			redact(fields)
			item, err := json.Marshal(fields)
			list, separator = append(append(list, separator...), item...), ",\n"
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return append(list, "\n]}\n"...), nil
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
