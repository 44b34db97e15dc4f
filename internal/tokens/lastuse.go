package tokens

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

const (
	// trackingConfigMap exists in kube-system while the server records the use of legacy tokens.
	trackingConfigMap = "kube-apiserver-legacy-service-account-token-tracking"
	// tracksUseSince is the first minor version of Kubernetes 1 that does so by default.
	tracksUseSince = 27
)

// getTrackingStart returns when the server began to record use, or zero if it does not.
func (c *Client) getTrackingStart(ctx context.Context) (time.Time, error) {
	tracking, err := getIfExists(ctx, c, c.kube.Core.ConfigMaps(metav1.NamespaceSystem), trackingConfigMap)
	if tracking == nil {
		return time.Time{}, err
	}
	start := tracking.CreationTimestamp.Time
	if since, err := time.Parse(time.DateOnly, tracking.Data["since"]); err == nil && since.AddDate(0, 0, 1).Before(start) {
		start = since.AddDate(0, 0, 1)
	}
	return start, nil
}

// markNeverUsed marks the legacy tokens with no recorded use that are younger than the record.
func (c *Client) markNeverUsed(ctx context.Context, tokens ...*token.Token) error {
	noRecordedUse := func(tok *token.Token) bool { return tok.Type == token.Legacy && tok.LastUsed.IsZero() }
	if !slices.ContainsFunc(tokens, noRecordedUse) {
		return nil
	}
	start, err := c.getTrackingStart(ctx)
	for _, tok := range tokens {
		tok.NeverUsed = noRecordedUse(tok) && !start.IsZero() && !tok.Created.Before(start)
	}
	return ignoreForbidden(err)
}

// keepUnused narrows a listing to the tokens that have surely not been used for this long.
func (c *Client) keepUnused(ctx context.Context, listing *Listing, unusedFor time.Duration) error {
	start, err := c.getTrackingStart(ctx)
	tracked := !start.IsZero()
	if apierrors.IsForbidden(err) {
		listing.addUnchecked("a token with no recorded use may have been used before the server began to record it: you may not read ConfigMap kube-system/%s", trackingConfigMap)
		var old bool
		old, err = c.serverOlderThan(ctx, tracksUseSince)
		tracked = !old
	}
	switch {
	case err != nil:
		return err
	case !tracked:
		return refusef("this server does not record when tokens are used, so --unused-for cannot tell; it needs Kubernetes 1.%d or later", tracksUseSince)
	}
	listing.Tokens = slices.DeleteFunc(listing.Tokens, func(tok *token.Token) bool {
		mayBeUsed := listing.Now.Sub(tok.LatestPossibleUse(start)) < unusedFor
		if mayBeUsed && listing.Now.Sub(tok.LatestPossibleUse(time.Time{})) >= unusedFor {
			listing.addUnchecked("the server has recorded use only since %s, so older tokens with no recorded use are left out", token.FormatTime(start))
		}
		return mayBeUsed
	})
	return nil
}
