// Package kube connects to a cluster, and reads and follows its objects through outages.
package kube

import (
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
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

	// OnOutage, if set, is told when a connection has gone silent, and when requests have been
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

	client := &Client{Config: config}
	detector := &silenceDetector{dialer: connrotation.NewDialer(tuned.Dial), timeouts: map[string]time.Duration{}, onSilence: func(err error) {
		client.health.silences.Add(1)
		client.reportOutage(err)
	}}
	tuned.Dial = detector.dialer.DialContext
	tuned.Wrap(detector.wrap)
	rereadTokenFileWhenRejected(tuned)

	httpClient, err := rest.HTTPClientFor(tuned)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig's credentials: %w", err)
	}
	withDeadlines := *httpClient
	withDeadlines.Transport = &deadlineTransport{
		next:    newRefusalTransport(httpClient.Transport, &client.health),
		timeout: config.Timeout,
		health:  &client.health,
		plugin:  config.ExecProvider,
	}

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

func (c *Client) reportOutage(err error) {
	if c.OnOutage != nil {
		c.OnOutage(err)
	}
}
