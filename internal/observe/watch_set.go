package observe

import (
	"context"
	"maps"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// idleWatches is how many watches are kept open after their need, since a roll's next node often
// has the same workloads as the last.
const idleWatches = 8

// watchSet holds the watches in progress. A key names what is watched.
type watchSet struct {
	post    func(change func())
	watches map[cluster.Ref]*watch
	// round counts the calls of sweep.
	round int
}

type watch struct {
	cancel context.CancelFunc
	// forget drops what the watch has delivered.
	forget func()
	// needed is the last round in which it was.
	needed int
}

// need keeps a watch for this round. If it is not running, follow starts it in a goroutine, with a
// post that drops the changes that arrive after its end.
func (s *watchSet) need(ctx context.Context, key cluster.Ref, follow func(ctx context.Context, post func(func())), forget func()) {
	if s.keep(key) {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	s.watches[key] = &watch{cancel: cancel, forget: forget, needed: s.round}
	go follow(ctx, func(change func()) {
		s.post(func() {
			if ctx.Err() == nil {
				change()
			}
		})
	})
}

// keep is need for a watch that may be running already, and reports whether it is.
func (s *watchSet) keep(key cluster.Ref) bool {
	running := s.watches[key]
	if running != nil {
		running.needed = s.round
	}
	return running != nil
}

// sweep ends the round, and the watches that it did not need but for the spare that were needed last.
func (s *watchSet) sweep(spare int) {
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(s.watches)), func(key cluster.Ref) bool { return s.watches[key].needed == s.round })
	slices.SortFunc(idle, func(a, b cluster.Ref) int { return s.watches[b].needed - s.watches[a].needed })
	for _, key := range idle[min(spare, len(idle)):] {
		s.watches[key].cancel()
		s.watches[key].forget()
		delete(s.watches, key)
	}
	s.round++
}
