package tokens

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// trackingConfigMap exists in kube-system while the server records the use of legacy tokens.
	trackingConfigMap = "kube-apiserver-legacy-service-account-token-tracking"
	day               = 24 * time.Hour
)

// trackingStart returns when the server began to record use, or zero if that may not be read.
func (s *Service) trackingStart(ctx context.Context, unusedFor time.Duration, listing *Listing) (time.Time, error) {
	untracked := refusef("this server does not record when tokens are used, so --unused-for cannot tell; it needs Kubernetes 1.%d or later", tracksUseSince)
	tracking, err := find(ctx, s, s.client.Core.ConfigMaps(metav1.NamespaceSystem), trackingConfigMap)
	if apierrors.IsForbidden(err) {
		old, err := s.serverOlderThan(ctx, tracksUseSince)
		if old {
			return time.Time{}, untracked
		}
		listing.Gaps = append(listing.Gaps, "a token with no recorded use may have been used before the server began to record it: "+
			"you may not read ConfigMap kube-system/"+trackingConfigMap)
		return time.Time{}, err
	}
	if err != nil {
		return time.Time{}, err
	}
	if tracking == nil {
		return time.Time{}, untracked
	}
	start := tracking.CreationTimestamp.Time
	if since, err := time.Parse(time.DateOnly, tracking.Data["since"]); err == nil && since.Add(day).Before(start) {
		start = since.Add(day)
	}
	if s.client.Now().Sub(start) < unusedFor {
		s.warnf("the server has recorded use only since %s, so tokens with no recorded use are left out", timestamp(start))
	}
	return start, nil
}

// latestPossibleUse errs on the late side: a token must not be called unused while it may be in use.
func (t *Token) latestPossibleUse(trackingStart time.Time) time.Time {
	switch {
	case !t.LastUsed.IsZero():
		return t.LastUsed.Add(day)
	case trackingStart.After(t.Created):
		return trackingStart
	default:
		return t.Created
	}
}
