package offline

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Input is the objects of some files.
type Input struct {
	store  *store
	custom definitionsAndObjects
	// saved is set if a file came from --save, and so says for itself what it has all of.
	saved bool
	// objects counts those of skipped kinds too.
	objects int
	// manifests are the objects that no server has seen, which shows in their lack of a UID.
	manifests sets.Set[cluster.Ref]
	// dumped is set if there is any other object.
	dumped bool
	// podNodes, podOwners and ownerKinds are what the pods refer to.
	podNodes   sets.Set[string]
	podOwners  sets.Set[cluster.Ref]
	ownerKinds sets.Set[schema.GroupKind]

	yaml yamlValues
	// noted is what was skipped, replaced or assumed on the way.
	noted report.Input
}

// Load reads files, directories and Stdin. Of two objects with one name it keeps the later, as
// kubectl apply would.
func Load(ctx context.Context, paths []string, stdin io.Reader) (*Input, error) {
	input := &Input{
		store: newStore(), manifests: sets.New[cluster.Ref](),
		custom:   definitionsAndObjects{map[schema.GroupKind]definition{}, map[schema.GroupKind][]json.RawMessage{}},
		podNodes: sets.New[string](), podOwners: sets.New[cluster.Ref](), ownerKinds: sets.New[schema.GroupKind](),
	}
	// A read from a pipe heeds no context.
	done := make(chan error, 1)
	go func() { done <- input.load(paths, stdin) }()
	select {
	case err := <-done:
		return input, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (in *Input) load(paths []string, stdin io.Reader) error {
	list, err := listFiles(paths)
	if err != nil {
		return err
	}
	in.noted.Skipped = list.skipped
	limit := &limitedReader{left: maxInput, exceeded: inputTooLarge()}
	var foreign error
	for _, f := range list.files {
		before := in.objects
		err := in.loadFile(f, stdin, limit)
		if errors.Is(err, foreignError{}) && f.found && in.objects == before {
			in.noted.Skipped = append(in.noted.Skipped, f.path)
			foreign = cmp.Or(foreign, err)
		} else if err != nil {
			return err
		}
	}
	if in.objects == 0 && !in.saved {
		return cmp.Or(foreign, fmt.Errorf("%s has no objects", list.files[0]))
	}
	if !in.saved {
		in.assumeComplete()
	}
	return in.custom.serve(in.store, in.ownerKinds.Has)
}

func (in *Input) loadFile(f inputPath, stdin io.Reader, limit *limitedReader) error {
	limit.Reader = stdin
	if f.path != Stdin {
		opened, err := os.Open(f.path)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", f, errors.Unwrap(err))
		}
		defer opened.Close()
		limit.Reader = opened
	}
	if err := (&documentReader{input: in}).read(limit); err != nil {
		return fmt.Errorf("%s: %w", f, err)
	}
	return nil
}

func (in *Input) addList(list members) error {
	if list[savedKey] == nil {
		return nil
	}
	var header savedHeader
	if err := json.Unmarshal(list[savedKey], &header); err != nil {
		return fmt.Errorf("%s: %w", savedKey, err)
	}
	in.saved = true
	in.store.complete.Insert(header.Complete...)
	maps.Copy(in.store.custom, header.Custom)
	return nil
}

// assumeComplete takes a namespace that has some objects of a kind to have them all, since that
// is how kubectl get lists them.
func (in *Input) assumeComplete() {
	for _, kind := range kinds() {
		if isUnreferenced(kind.All()) {
			in.store.complete.Insert(kind.Resource())
		}
		for ref := range in.store.objects[kind] {
			in.store.complete.Insert(addressOf(kind.Named(ref.Namespace, "")))
		}
	}
}

func (in *Input) addObject(typed metav1.TypeMeta, text json.RawMessage) error {
	found := typed.GroupVersionKind()
	kind := kindNamed(found)
	if typed.Kind == "" || typed.APIVersion == "" {
		var header struct{ Metadata, Spec json.RawMessage }
		if json.Unmarshal(text, &header) == nil && header.Spec != nil &&
			(kind != "" || header.Metadata != nil && typed.APIVersion != "") {
			return errors.New("it needs both an apiVersion and a kind")
		}
		return foreignError{}
	}
	in.objects++
	if kind == "" {
		if (typed.APIVersion == "apps/v1" || typed.APIVersion == "policy/v1") && !scheme.Scheme.Recognizes(found) {
			return fmt.Errorf("%s has no kind %q", typed.APIVersion, typed.Kind)
		}
		return in.custom.add(found.GroupKind(), text)
	}
	// Three bytes of input can decode to a struct of hundreds.
	if bytes.Count(text, []byte("{")) > maxParts {
		return fmt.Errorf("a %s is over the limit of %d nested objects", kind, maxParts)
	}
	if hasTinyNumber(text) {
		return fmt.Errorf("a %s has a number whose exponent is over the limit of %d digits", kind, maxExponentDigits)
	}
	o, served := newObject(kind), kind.GroupVersionKind()
	err := utiljson.Unmarshal(text, o)
	o.SetName(cmp.Or(o.GetName(), o.GetGenerateName()))
	switch {
	// Every version of a HorizontalPodAutoscaler has the bounds of its replicas in the same place.
	case found != served && (kind != cluster.KindAutoscaler || found.GroupKind() != served.GroupKind()):
		//nolint:staticcheck // a proper noun
		err = fmt.Errorf("Kubernetes does not serve it as %s %s; use %s %s",
			typed.APIVersion, typed.Kind, served.GroupVersion(), kind)
	case err == nil && !isHelmTest(o):
		err = validate(o)
		in.add(o)
	}
	if err != nil && o.GetName() == "" {
		return fmt.Errorf("a %s: %w", kind, err)
	} else if err != nil {
		return fmt.Errorf("%s %q: %w", kind, o.GetName(), err)
	}
	return nil
}

// maxExponentDigits bounds a quantity such as 1e-999999999, which takes minutes to round.
const maxExponentDigits = 4

// hasTinyNumber reports whether a whole JSON value is a number with a longer negative exponent than that.
func hasTinyNumber(text []byte) bool {
	for _, exponent := range []string{"e-", "E-"} {
		for before, after, found := bytes.Cut(text, []byte(exponent)); found; {
			start, end := bytes.TrimRight(before, "+-.0123456789"), bytes.TrimLeft(after, "0123456789")
			whole := bytes.ContainsAny(start[max(len(start)-1, 0):], "\": \t\n") &&
				bytes.ContainsAny(end[:min(len(end), 1)], "\",} \t\r\n")
			if whole && len(start) < len(before) && len(after)-len(end) > maxExponentDigits {
				return true
			}
			before, after, found = bytes.Cut(after, []byte(exponent))
		}
	}
	return false
}

// isHelmTest reports whether the object is a manifest that is applied only by helm test.
func isHelmTest(o object) bool {
	events := strings.Split(strings.ToLower(o.GetAnnotations()["helm.sh/hook"]), ",")
	return o.GetUID() == "" && !slices.ContainsFunc(events, func(event string) bool {
		return !strings.HasPrefix(strings.TrimSpace(event), "test") // Helm 2 had test-success and test-failure
	})
}

// validate refuses what the server would refuse and the rules would misread.
func validate(o object) error {
	if o.GetName() == "" {
		return errors.New("it has no metadata.name")
	}
	budget, isBudget := o.(*policyv1.PodDisruptionBudget)
	if !isBudget {
		return nil
	}
	if budget.Spec.MinAvailable != nil && budget.Spec.MaxUnavailable != nil {
		return errors.New("it cannot have both minAvailable and maxUnavailable")
	}
	if amount := cmp.Or(budget.Spec.MinAvailable, budget.Spec.MaxUnavailable); amount != nil {
		if value, err := intstr.GetScaledValueFromIntOrPercent(amount, 100, true); err != nil || value < 0 {
			return fmt.Errorf("%q is neither a number of pods, without quotes, nor a percentage", amount)
		}
	}
	return nil
}

func (in *Input) add(o object) {
	if isClusterScoped(refOf(o)) {
		o.SetNamespace("")
	} else if o.GetNamespace() == "" {
		o.SetNamespace(metav1.NamespaceDefault)
		in.noted.WithoutNamespace++
	}
	switch o := o.(type) {
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&o.ObjectMeta, corev1.LabelMetadataName, o.Name)
	case *corev1.Pod:
		in.notePod(o)
	}
	ref := refOf(o)
	earlier := in.store.objects[ref.Kind][ref]
	if o.GetUID() != "" {
		in.dumped = true
	} else {
		in.manifests.Insert(ref)
		o.SetUID(types.UID(addressOf(ref)))
		// A manifest that follows a dump updates the object, whose pods still name its UID.
		if earlier != nil {
			o.SetUID(in.store.get(ref).GetUID())
		}
	}
	in.store.put(o)
	if earlier != nil && !bytes.Equal(earlier, in.store.objects[ref.Kind][ref]) {
		in.noted.Replaced = append(in.noted.Replaced, ref)
	}
}

func (in *Input) notePod(pod *corev1.Pod) {
	if pod.Spec.NodeName != "" {
		in.podNodes.Insert(pod.Spec.NodeName)
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		in.podOwners.Insert(cluster.Kind(owner.Kind).Named(pod.Namespace, owner.Name))
		in.ownerKinds.Insert(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
	}
}
