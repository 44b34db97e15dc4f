package offline

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
)

// pageSize bounds how many objects are decoded at once.
const pageSize = 500

// source is an observe.Source on a store, and the observe.Objects that its Reader reads.
type source struct {
	input  *Input
	store  *store
	reader *observe.Reader
	// lacksNodes is set if real pods are on placeholders, which leaves them without a room check.
	lacksNodes bool
	// hasWorkloads is set if there is something to judge even without nodes.
	hasWorkloads bool
	// drained, if set, names the placeholders to select.
	drained []string

	lock sync.Mutex
	// sorted saves sorting a kind again for each page.
	sorted map[cluster.Kind][]cluster.Ref
	// missing has the resources that a plan has asked for, and that may have been left out of the input.
	missing sets.Set[string]
}

func (in *Input) newSource(objects *store, options plan.Options) *source {
	s := &source{input: in, store: objects, sorted: map[cluster.Kind][]cluster.Ref{}, missing: sets.New[string]()}
	s.reader = &observe.Reader{Client: &kube.Client{}, Objects: s, Options: options, PageSize: pageSize}
	return s
}

func (s *source) Select(ctx context.Context, selection observe.Selection) ([]*cluster.Node, error) {
	switch noNodes := len(s.store.objects[cluster.KindNode]) == 0; {
	case s.drained != nil:
		selection = observe.Selection{Names: s.drained}
	case noNodes && (selection.IgnoreNotFound || s.hasWorkloads && selection.All()):
		return nil, nil
	case noNodes && selection.All():
		return nil, errors.New("the input has no nodes, pods or workloads to judge; " +
			"pass --ignore-not-found if that is fine")
	case noNodes || s.lacksNodes && selection.Selector != nil:
		return nil, errors.New("the input has no Node objects to select from")
	}
	return s.reader.Select(ctx, selection)
}

// Read takes in everything at any depth, since it is all at hand.
func (s *source) Read(ctx context.Context, selected []*cluster.Node, _ observe.Depth) (observe.Observation, error) {
	seen, err := s.reader.Read(ctx, selected, observe.Everything)
	seen.FromFiles, seen.FromManifests = true, !s.input.dumped
	seen.NodesUnknown = s.lacksNodes || s.drained != nil
	if s.lacksNodes {
		seen.Gaps = append(seen.Gaps, cluster.Gap{Resource: "nodes", Check: cluster.CheckRoom, Err: notInInput()})
	}
	return seen, err
}

func notInInput() error { return errors.New("not in the input") }

func (s *source) Get(_ context.Context, ref cluster.Ref) (runtime.Object, error) {
	if o := s.store.get(ref); o != nil {
		return o, nil
	} else if s.store.hasAll(ref) {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, ref.Name)
	}
	return nil, notInInput()
}

// List takes a position among the kind's objects as the token for a page.
func (s *source) List(ctx context.Context, in cluster.Ref, options metav1.ListOptions) (runtime.Object, error) {
	if options.FieldSelector != "" || !s.store.hasAll(in) && s.store.get(in) == nil {
		return nil, notInInput()
	}
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, err
	}
	all, page := s.refs(in), &metav1.List{}
	first, _ := slices.BinarySearchFunc(all, in, cluster.Ref.Compare)
	next, _ := strconv.Atoi(options.Continue)
	for i := max(first, next); i < len(all); i++ {
		if in.Namespace != "" && all[i].Namespace != in.Namespace || in.Name != "" && all[i].Name != in.Name {
			break
		}
		if options.Limit > 0 && len(page.Items) == int(options.Limit) {
			page.Continue = strconv.Itoa(i)
			break
		}
		if o := s.store.get(all[i]); selector.Matches(labels.Set(o.GetLabels())) {
			page.Items = append(page.Items, runtime.RawExtension{Object: o})
		}
	}
	return page, context.Cause(ctx)
}

// refs lists all objects of the kind that a list asks for.
func (s *source) refs(in cluster.Ref) []cluster.Ref {
	s.lock.Lock()
	defer s.lock.Unlock()
	// An application's manifests are not expected to have what belongs to the whole cluster.
	if s.input.count(in.Kind) == 0 && (s.input.dumped || !isClusterScoped(in)) {
		s.missing.Insert(in.Kind.Resource())
	}
	if s.sorted[in.Kind] == nil {
		s.sorted[in.Kind] = s.store.refs(in.Kind)
	}
	return s.sorted[in.Kind]
}

func (s *source) Document(_ context.Context, path string) ([]byte, error) {
	at := customPath(path)
	switch text, present := s.store.custom[at]; {
	case present && string(text) != unreadable:
		return text, nil
	case present:
	case s.store.complete.HasAny(path, at.collection()):
		return nil, apierrors.NewNotFound(schema.GroupResource{}, path)
	default:
		s.lock.Lock()
		defer s.lock.Unlock()
		s.missing.Insert(at.resource())
	}
	return nil, notInInput()
}
