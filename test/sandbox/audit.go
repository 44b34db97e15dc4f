package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// A request is logged before it is served, so the log is complete when its client exits.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- {level: None, users: [` + systemUser + `, "system:apiserver"]}
- {level: Metadata}
`

// Request is one request that reached the API server.
type Request struct {
	UserAgent string
	// Verb is RBAC's: get, list, watch, create, patch and so on.
	Verb string
	// Resource includes the subresource, as in "pods/eviction".
	Resource, Namespace, Name string
	URI                       string
	Received                  time.Time
	// Code is 0 until the answer has been logged, which can be just after it was sent.
	Code int
}

// Requests are in order of arrival.
type Requests []Request

// Where returns the requests that pass the test.
func (r Requests) Where(test func(Request) bool) Requests {
	return slices.DeleteFunc(slices.Clone(r), func(request Request) bool { return !test(request) })
}

// To returns the requests with this verb and resource, as in To("create", "pods/eviction").
func (r Requests) To(verb, resource string) Requests {
	return r.Where(func(request Request) bool { return request.Verb == verb && request.Resource == resource })
}

// Writes returns the requests that are not reads, dry runs and reviews included.
func (r Requests) Writes() Requests {
	return r.Where(func(request Request) bool { return !slices.Contains([]string{"get", "list", "watch"}, request.Verb) })
}

// Changes returns the writes that are neither reviews nor dry runs.
func (r Requests) Changes() Requests {
	return r.Writes().Where(func(request Request) bool {
		return !strings.HasSuffix(request.Resource, "reviews") && !strings.Contains(request.URI, "dryRun=All")
	})
}

type auditEvent struct {
	AuditID, Verb, UserAgent, RequestURI string
	ObjectRef                            struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus                       struct{ Code int }
	RequestReceivedTimestamp             time.Time
}

// Requests reads one user's requests from the audit log.
func (c *Cluster) Requests(user string) (Requests, error) {
	log, err := os.ReadFile(c.path(auditLogFile))
	if err != nil {
		return nil, err
	}
	// Tests poll this, and decoding the lines of all users would take most of a core.
	name := fmt.Appendf(nil, `"user":{"username":%q`, user)
	var requests Requests
	position := map[string]int{}
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // still being written
		}
		if !bytes.Contains(line, name) {
			continue
		}
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("reading the audit log: %w", err)
		}
		if _, seen := position[event.AuditID]; !seen {
			position[event.AuditID] = len(requests)
			requests = append(requests, Request{})
		}
		requests[position[event.AuditID]] = Request{
			UserAgent: event.UserAgent,
			Verb:      event.Verb,
			Resource:  path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource),
			Namespace: event.ObjectRef.Namespace,
			Name:      event.ObjectRef.Name,
			URI:       event.RequestURI,
			Received:  event.RequestReceivedTimestamp,
			Code:      event.ResponseStatus.Code,
		}
	}
	return requests, nil
}
