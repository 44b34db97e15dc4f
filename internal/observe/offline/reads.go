package offline

import (
	"context"
	"errors"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-ops/kubectl-ops/internal/observe"
)

// files is the observe.Objects of a store.
type files struct {
	store *store

	lock sync.Mutex
	// asked holds the resources that were listed, or that a custom owner needed. Their addresses are
	// kept, which saves sorting them again for each page.
	asked map[string][]address
}

func notInInput() error { return errors.New("not in the input") }

func (f *files) Get(_ context.Context, in observe.Collection, name string) (runtime.Object, error) {
	at := address{in.Resource(), in.Namespace, name}
	switch o, err := f.store.get(kindOf(at.resource), at); {
	case o != nil:
		return o, err
	case f.store.hasAll(at):
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: in.Group, Resource: at.resource}, name)
	default:
		return nil, notInInput()
	}
}

// listed is what a list takes in, apart from its labels. It reports false for a selector of other fields than the name.
func listed(in observe.Collection, options metav1.ListOptions) (address, bool) {
	name, byName := strings.CutPrefix(options.FieldSelector, metav1.ObjectNameField+"=")
	return address{in.Resource(), in.Namespace, name}, byName || name == ""
}

// List takes a position among the resource's objects as the token for a page.
func (f *files) List(ctx context.Context, in observe.Collection, options metav1.ListOptions) (runtime.Object, error) {
	at, known := listed(in, options)
	if !known || !f.store.hasAll(at) && f.store.objects[at.resource][at] == nil {
		return nil, notInInput()
	}
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, err
	}
	k, all, page := kindOf(at.resource), f.addressesUnder(at), &metav1.List{}
	start, _ := strconv.Atoi(options.Continue)
	for i := start; i < len(all); i++ {
		if options.Limit > 0 && len(page.Items) == int(options.Limit) {
			page.Continue = strconv.Itoa(i)
			break
		}
		o, err := f.store.get(k, all[i])
		if err != nil {
			return nil, err
		} else if selector.Matches(labels.Set(o.GetLabels())) {
			page.Items = append(page.Items, runtime.RawExtension{Object: o})
		}
	}
	return page, context.Cause(ctx)
}

func (f *files) Document(_ context.Context, path string) ([]byte, error) {
	at := customPath(path)
	switch text, present := f.store.custom[at]; {
	case present && string(text) != unreadable:
		return text, nil
	case present:
	case f.store.complete.HasAny(path, at.collection()):
		return nil, apierrors.NewNotFound(schema.GroupResource{}, path)
	default:
		f.addressesUnder(address{resource: at.resource()})
	}
	return nil, notInInput()
}

// addressesUnder lists the objects that have the address's resource, and any namespace and name in it.
func (f *files) addressesUnder(at address) []address {
	f.lock.Lock()
	defer f.lock.Unlock()
	all, sorted := f.asked[at.resource]
	if !sorted {
		all = f.store.addresses(at.resource)
		f.asked[at.resource] = all
	}
	start, _ := slices.BinarySearchFunc(all, at, address.compare)
	count := sort.Search(len(all)-start, func(i int) bool {
		found := all[start+i]
		return at.namespace != "" && found.namespace != at.namespace || at.name != "" && found.name != at.name
	})
	return all[start : start+count]
}
