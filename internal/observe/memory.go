package observe

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// webhooksFreshFor is how long the nodes of a roll share one list of the webhooks.
const webhooksFreshFor = time.Minute

// memory is what a Reader keeps from one read to the next, because it seldom changes.
type memory struct {
	lock         sync.Mutex
	kinds        map[schema.GroupKind]customKind
	webhooks     []*cluster.Webhook
	webhooksRead time.Time

	autoscaler, denied recent[bool]
	trials             recent[error]
}

// recent holds answers by a key, each for a minute.
type recent[T any] struct {
	lock    sync.Mutex
	answers map[string]func() T
	since   time.Time
}

// get asks only if there is no answer, and none on its way.
func (r *recent[T]) get(key string, ask func() T) T {
	r.lock.Lock()
	if time.Since(r.since) > time.Minute {
		r.answers, r.since = map[string]func() T{}, time.Now()
	}
	if r.answers[key] == nil {
		r.answers[key] = sync.OnceValue(ask)
	}
	answer := r.answers[key]
	r.lock.Unlock()
	return answer()
}

func (m *memory) kind(kind schema.GroupKind) (served customKind, known bool) {
	m.lock.Lock()
	defer m.lock.Unlock()
	served, known = m.kinds[kind]
	return served, known
}

func (m *memory) setKind(kind schema.GroupKind, served customKind) {
	m.lock.Lock()
	defer m.lock.Unlock()
	if m.kinds == nil {
		m.kinds = map[schema.GroupKind]customKind{}
	}
	m.kinds[kind] = served
}

// freshWebhooks is nil if they must be listed again.
func (m *memory) freshWebhooks() []*cluster.Webhook {
	m.lock.Lock()
	defer m.lock.Unlock()
	if time.Since(m.webhooksRead) > webhooksFreshFor {
		return nil
	}
	return m.webhooks
}

func (m *memory) setWebhooks(webhooks []*cluster.Webhook) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.webhooks, m.webhooksRead = webhooks, time.Now()
}
