package faultproxy

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Chooser picks the fault for each request. It is called concurrently, and may
// block to hold the request back while a test changes the cluster.
type Chooser func(*http.Request) Fault

// IsWatch reports whether the request starts a watch.
func IsWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }

// IsWrite reports whether the request is anything but a read.
func IsWrite(r *http.Request) bool { return r.Method != http.MethodGet }

// Body returns a request's body, and leaves it for the server to read too.
func Body(r *http.Request) string {
	body, _ := io.ReadAll(r.Body) // the server notices one that was cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	return string(body)
}

// Fits reports whether the fault can happen to the request.
func (f Fault) Fits(r *http.Request) bool {
	switch f {
	case CutWatch, ExpireWatch:
		return IsWatch(r)
	case LoseReply:
		return IsWrite(r)
	case NoRoute:
		// Elsewhere a 404 is believed, since a gateway may serve nothing but the API.
		return strings.HasPrefix(r.URL.Path, "/api")
	default:
		return true
	}
}

// All returns the faults that any request should survive.
func All() []Fault {
	return []Fault{Drop, Throttle, InternalError, Unavailable, NoRoute, LoseReply, CutWatch, ExpireWatch}
}

// maxStreak bounds bad luck: a client that tries one request often enough gets through.
const maxStreak = 2

// Random spoils about the given share of requests, each with any fault that fits
// it. What happens to the nth request of one method and path depends on the seed
// alone, not on how concurrent requests interleave. It picks among All and the extra faults.
func Random(seed uint64, share float64, extra ...Fault) Chooser {
	var history history
	return func(r *http.Request) Fault {
		return history.next(r, func(past *record) Fault {
			hash := fnv.New64a()
			fmt.Fprint(hash, past.key, past.requests)
			dice := rand.New(rand.NewPCG(seed, hash.Sum64()))
			if past.streak >= maxStreak || dice.Float64() >= share {
				return None
			}
			fitting := slices.DeleteFunc(append(All(), extra...), func(f Fault) bool { return !f.Fits(r) })
			return fitting[dice.IntN(len(fitting))]
		})
	}
}

// Never injects no fault, for a test that wants only the proxy's network.
func Never(*http.Request) Fault { return None }

// FirstTry injects the fault, where it fits, into the first request of each method and path.
func FirstTry(fault Fault) Chooser {
	var history history
	return func(r *http.Request) Fault {
		return history.next(r, func(past *record) Fault {
			if past.requests > 0 || !fault.Fits(r) {
				return None
			}
			return fault
		})
	}
}

type history struct {
	mutex   sync.Mutex
	records map[string]*record
}

// record is what has happened to the requests of one method and path.
type record struct {
	key              string
	requests, streak int
}

func (h *history) next(r *http.Request, choose func(*record) Fault) Fault {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	key := fmt.Sprint(r.Method, r.URL.Path, IsWatch(r))
	if h.records == nil {
		h.records = map[string]*record{}
	}
	if h.records[key] == nil {
		h.records[key] = &record{key: key}
	}
	past := h.records[key]
	fault := choose(past)
	past.requests++
	past.streak++
	if fault == None {
		past.streak = 0
	}
	return fault
}
