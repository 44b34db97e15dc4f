package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

type explainedError struct {
	text  string
	cause error
}

func (e explainedError) Error() string { return e.text }
func (e explainedError) Unwrap() error { return e.cause }

// Explain rewords a failure to reach or log in to the server so that it says what to do.
// The result wraps err; other errors are returned as they are.
func (c *Client) Explain(err error) error {
	if _, done := errors.AsType[explainedError](err); done || c.Config == nil {
		return err
	}
	server := c.Config.Host
	if address, parseErr := url.Parse(server); parseErr == nil {
		server = address.Redacted()
	}
	explained := func(format string, args ...any) error { return explainedError{fmt.Sprintf(format, args...), err} }
	failure, noResponse := errors.AsType[*url.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case apierrors.IsUnauthorized(err):
		return explained("the server at %s rejected the credentials; log in again, or check the kubeconfig's user",
			server)
	case !noResponse:
		return err
	case isCredentialFailure(err):
		return explained("%v; check the kubeconfig's credential plugin", failure.Err)
	case untrusted:
		return explained("cannot trust the server at %s: %v; check the kubeconfig's certificate authority", server,
			failure.Err)
	default:
		return explained("cannot reach the server at %s: %v; check the kubeconfig's context and the network", server,
			failure.Err)
	}
}

// isCredentialFailure goes by wording because client-go's exec plugin errors have no type.
func isCredentialFailure(err error) bool {
	return strings.Contains(err.Error(), "getting credentials: ")
}
