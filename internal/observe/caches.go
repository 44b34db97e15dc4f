package observe

import (
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// largeRoll is the share of a cluster's nodes, as one in this many, from which one list of all pods
// and owners is cheaper than reading each node's own.
const largeRoll = 10

// caches hold what the nodes of a roll would each read again. All are nil for other commands.
type caches struct {
	pods          *cache[*cluster.Pod]
	budgets       *cache[*cluster.Budget]
	attachments   *cache[*cluster.Attachment]
	controllers   map[cluster.Kind]*cache[named[cluster.Controller]]
	claims        *cache[named[cluster.Claim]]
	volumes       *cache[named[cluster.Volume]]
	namespaces    *cache[named[labels.Set]]
	hashSelectors map[string]*cache[named[[]cluster.HashSelector]]
}

// CacheReads has each kind that is read as a whole listed only once, and then watched until ctx ends.
// If the command takes a large share of all nodes, that goes for pods, owners and volumes too. It
// must not be called while the Reader is in use.
func (r *Reader) CacheReads(ctx context.Context, nodes int, all NodeView) {
	large := nodes > 1 && nodes*largeRoll >= len(all.Nodes) && !all.NamedOnly
	r.caches = caches{
		pods:          newCache(ctx, r.allPodsQuery(), (*cluster.Pod).Ref, large),
		budgets:       newCache(ctx, r.budgetQuery(), func(budget *cluster.Budget) cluster.Ref { return budget.Ref }, large),
		attachments:   newCache(ctx, r.attachmentQuery(), func(attachment *cluster.Attachment) cluster.Ref { return cluster.Ref{Name: attachment.Name} }, large),
		controllers:   map[cluster.Kind]*cache[named[cluster.Controller]]{},
		claims:        r.claimGetter().newCache(ctx, r.PageSize, large),
		volumes:       r.volumeGetter().newCache(ctx, r.PageSize, large),
		namespaces:    r.namespaceGetter().newCache(ctx, r.PageSize, false),
		hashSelectors: map[string]*cache[named[[]cluster.HashSelector]]{},
	}
	for kind, getter := range r.controllerGetters() {
		r.caches.controllers[kind] = getter.newCache(ctx, r.PageSize, large)
	}
	for resource, getter := range r.hashSelectorGetters() {
		r.caches.hashSelectors[resource] = getter.newCache(ctx, r.PageSize, large)
	}
}

// uncached returns a Reader for what must be read afresh.
func (r *Reader) uncached() *Reader {
	return &Reader{Client: r.Client, Options: r.Options, PageSize: r.PageSize}
}
