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

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Input is the objects of some files.
type Input struct {
	store  *store
	kinds  kindList
	custom customResources
	// saved is set if a file came from --save, and so says for itself what it has all of.
	saved bool
	// objects counts those of skipped kinds too.
	objects int
	// manifests are the objects that no server has seen, which shows in their lack of a UID.
	manifests sets.Set[address]
	// dumped is set if there is any other object.
	dumped bool
	// podNodes, podOwners and ownerKinds are what the pods refer to.
	podNodes   sets.Set[string]
	podOwners  sets.Set[cluster.Ref]
	ownerKinds sets.Set[schema.GroupKind]

	withoutNamespace int
	replaced         []cluster.Ref
}

// Load reads files, directories and Stdin. Of two objects with one name it keeps the later, as
// kubectl apply would.
func Load(ctx context.Context, paths []string, stdin io.Reader) (*Input, error) {
	input := &Input{
		store: newStore(), kinds: kinds(), manifests: sets.New[address](),
		custom:   customResources{map[schema.GroupKind]definition{}, map[schema.GroupKind][]json.RawMessage{}},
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
	files, err := expand(paths)
	if err != nil {
		return err
	}
	limit := &limitedReader{left: maxInput, exceeded: inputTooLarge()}
	for _, file := range files {
		if err := in.loadFile(file, stdin, limit); err != nil {
			return err
		}
	}
	if in.objects == 0 && !in.saved {
		return fmt.Errorf("%s has no objects", nameOf(files[0]))
	}
	if !in.saved {
		in.assumeComplete()
	}
	return in.custom.serve(in.store, in.ownerKinds.Has)
}

func nameOf(file string) string {
	if file == Stdin {
		return "standard input"
	}
	return file
}

func (in *Input) loadFile(file string, stdin io.Reader, limit *limitedReader) error {
	if limit.Reader = stdin; file != Stdin {
		opened, err := os.Open(file)
		if err != nil {
			return fmt.Errorf("cannot read %s: %w", file, errors.Unwrap(err))
		}
		defer opened.Close()
		limit.Reader = opened
	}
	if err := (&documentReader{object: in.addObject, list: in.addList}).read(limit); err != nil {
		return fmt.Errorf("%s: %w", nameOf(file), err)
	}
	return nil
}

func (in *Input) addList(members map[string]json.RawMessage) error {
	if members[savedKey] == nil {
		return nil
	}
	var header savedHeader
	if err := json.Unmarshal(members[savedKey], &header); err != nil {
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
	for _, k := range in.kinds {
		if k.unreferenced {
			in.store.complete.Insert(k.resource)
		}
		for at := range in.store.objects[k.resource] {
			in.store.complete.Insert(address{resource: at.resource, namespace: at.namespace}.String())
		}
	}
}

func (in *Input) addObject(typed metav1.TypeMeta, text json.RawMessage) error {
	if typed.Kind == "" || typed.APIVersion == "" {
		return errors.New("it is not a Kubernetes object, which has an apiVersion and a kind; render a chart or a kustomization first")
	}
	in.objects++
	found := typed.GroupVersionKind()
	k, read := in.kinds.named(found.GroupKind())
	if !read {
		return in.custom.add(found.GroupKind(), text)
	}
	o := k.new()
	err := utiljson.Unmarshal(text, o)
	o.SetName(cmp.Or(o.GetName(), o.GetGenerateName()))
	switch {
	case !k.decodes(found):
		err = fmt.Errorf("Kubernetes does not serve it as %s %s; use %s %s", typed.APIVersion, typed.Kind, k.GroupVersion(), k.Kind) //nolint:staticcheck // a proper noun
	case err == nil:
		err = cmp.Or(validate(o), in.add(k, o))
	}
	if err != nil && o.GetName() == "" {
		return fmt.Errorf("a %s: %w", k.Kind, err)
	} else if err != nil {
		return fmt.Errorf("%s %q: %w", k.Kind, o.GetName(), err)
	}
	return nil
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

func (in *Input) add(k kind, o object) error {
	if k.clusterScoped {
		o.SetNamespace("")
	} else if o.GetNamespace() == "" {
		o.SetNamespace(metav1.NamespaceDefault)
		in.withoutNamespace++
	}
	at := k.addressOf(o)
	earlier, err := in.store.get(k, at)
	if err != nil {
		return err
	}
	if o.GetUID() == "" {
		in.manifests.Insert(at)
		o.SetUID(types.UID(at.String()))
		// A manifest that follows a dump updates the object, whose pods still name its UID.
		if earlier != nil {
			o.SetUID(earlier.GetUID())
		}
	} else {
		in.dumped = true
	}
	if pod, isPod := o.(*corev1.Pod); isPod {
		in.notePod(pod)
	}
	before := in.store.objects[k.resource][at]
	err = in.store.put(k, o)
	if earlier != nil && !bytes.Equal(before, in.store.objects[k.resource][at]) {
		in.replaced = append(in.replaced, k.refOf(o))
	}
	return err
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

func (k kind) refOf(o object) cluster.Ref {
	return cluster.Ref{Group: k.Group, Kind: cluster.Kind(k.Kind), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// summary says what was read, and what was assumed on the way.
func (in *Input) summary() report.Input {
	summary := report.Input{Nodes: len(in.store.objects[nodes]), Pods: len(in.store.objects[pods]), Replaced: in.replaced}
	namespaces := sets.New[string]()
	for _, objects := range in.store.objects {
		for at := range objects {
			namespaces.Insert(at.namespace)
		}
	}
	summary.Namespaces = sets.List(namespaces.Delete(""))
	if len(summary.Namespaces) > 1 {
		summary.WithoutNamespace = in.withoutNamespace
	}
	return summary
}
