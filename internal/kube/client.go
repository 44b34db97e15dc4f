// Package kube connects to a cluster, and reads and follows its objects through outages.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	authorization "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	batchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacv1 "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"
)

const dialTimeout = 10 * time.Second

// Client knows how its server has behaved so far, which decides
// whether a failed request is worth repeating. The zero Client has no server, and repeats nothing that files answer.
type Client struct {
	Groups

	// Config is the configuration that the client was made from.
	Config *rest.Config

	// OnOutage is told when a connection has gone silent, and when requests have been
	// failing for a while. They are being retried.
	OnOutage func(error)

	health serverHealth
}

// NewClient makes a client that speaks protobuf and has no rate limit: callers bound their
// concurrency instead. The config's Timeout applies to each request except watches.
func NewClient(config *rest.Config) (*Client, error) {
	tuned := rest.CopyConfig(config)
	tuned.QPS = -1
	tuned.Timeout = 0
	tuned.ContentType = runtime.ContentTypeProtobuf
	tuned.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if tuned.Dial == nil {
		tuned.Dial = (&net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}).DialContext
	}

	client := &Client{Config: config, OnOutage: func(error) {}}
	detector := &silenceDetector{client: client, dialer: connrotation.NewDialer(tuned.Dial)}
	tuned.Dial = detector.dialer.DialContext
	tuned.Wrap(detector.wrap)
	rereadTokenFileWhenRejected(tuned)

	httpClient, err := rest.HTTPClientFor(tuned)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig's credentials: %w", err)
	}
	withDeadlines := *httpClient
	withDeadlines.Transport = &deadlineTransport{newRefusalTransport(httpClient.Transport, &client.health), client}

	if client.Groups, err = newGroups(tuned, &withDeadlines); err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	return client, nil
}

// rereadTokenFileWhenRejected picks up a rotated token at once, where client-go would take a minute.
func rereadTokenFileWhenRejected(config *rest.Config) {
	if config.BearerTokenFile == "" || config.ExecProvider != nil {
		return
	}
	source := transport.NewCachedFileTokenSource(config.BearerTokenFile)
	if _, err := source.Token(); err == nil {
		config.BearerToken, config.BearerTokenFile = "", ""
		config.Wrap(transport.ResettableTokenSourceWrapTransport(source))
	}
}

// Server returns the server's address, without any password in it.
func (c *Client) Server() string {
	if address, err := url.Parse(c.Config.Host); err == nil {
		return address.Redacted()
	}
	return c.Config.Host
}

// Groups holds a client for each API group that we use. A whole Clientset would link in fifty
// more, which shows in every command's memory.
type Groups struct {
	Apps           appsv1.AppsV1Interface
	Authentication authenticationv1.AuthenticationV1Interface
	Authorization  authorizationv1.AuthorizationV1Interface
	Batch          batchv1.BatchV1Interface
	Coordination   coordinationv1.CoordinationV1Interface
	Core           corev1.CoreV1Interface
	RBAC           rbacv1.RbacV1Interface
}

func newGroups(config *rest.Config, client *http.Client) (Groups, error) {
	var g Groups
	var errs [7]error
	g.Apps, errs[0] = appsv1.NewForConfigAndClient(config, client)
	g.Authentication, errs[1] = authenticationv1.NewForConfigAndClient(config, client)
	g.Authorization, errs[2] = authorizationv1.NewForConfigAndClient(config, client)
	g.Batch, errs[3] = batchv1.NewForConfigAndClient(config, client)
	g.Coordination, errs[4] = coordinationv1.NewForConfigAndClient(config, client)
	g.Core, errs[5] = corev1.NewForConfigAndClient(config, client)
	g.RBAC, errs[6] = rbacv1.NewForConfigAndClient(config, client)
	// They share one config, so one cause stands for all.
	return g, cmp.Or(errs[:]...)
}

// Denies asks whether we lack a right. It is false where the server will not say: the request itself then decides.
func (c *Client) Denies(ctx context.Context, right authorization.ResourceAttributes) bool {
	review := &authorization.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &right
	answer, err := Call(ctx, c, c.Authorization.SelfSubjectAccessReviews().Create, review)
	return err == nil && !answer.Status.Allowed
}
