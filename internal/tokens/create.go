package tokens

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// Delivery says how a new token reaches its holder.
type Delivery struct {
	Output Output
	DryRun kube.DryRun
	// Deliver gets the token once it is proved. If it fails, the token is taken back.
	// In a dry run the token has no value.
	Deliver func(*Credential) error
}

// Create makes a token, proves it and delivers it, or else leaves nothing behind.
func (s *Service) Create(ctx context.Context, spec Spec, delivery Delivery) error {
	if err := spec.Validate(delivery.Output.Form); err != nil {
		return err
	}
	spec = spec.withDefaults()
	line, unfinished, err := s.claimSeries(ctx, spec)
	if err != nil {
		return err
	}
	if _, err := s.issue(ctx, spec, line, delivery); err != nil {
		return err
	}
	for _, token := range unfinished {
		// With the resource version, so that one which another job has just finished stays.
		only := metav1.Preconditions{UID: &token.UID, ResourceVersion: &token.resourceVersion}
		if _, err := s.deleteExactly(ctx, s.client.Core.Secrets(token.Namespace), token.Name, only, delivery.DryRun); err != nil {
			s.warnf("secret/%s, left by an unfinished create, could not be deleted: %v", token.Name, err)
		}
	}
	return nil
}

// claimSeries refuses a series that is in use, and returns the new token's place in it and
// what killed runs have left there.
func (s *Service) claimSeries(ctx context.Context, spec Spec) (line lineage, unfinished []*Token, err error) {
	if spec.Series == "" {
		return line, nil, nil
	}
	m, err := s.resolve(ctx, Scope{Namespace: spec.Namespace}, Name{text: spec.Series})
	if err != nil {
		return line, nil, err
	}
	if err := m.denialInNamespace(); err != nil {
		return line, nil, fmt.Errorf("--name needs the right to list Secrets in namespace %s, to check that %q is free: %w", spec.Namespace, spec.Series, err)
	}
	for _, token := range m.tokens {
		line.generation = max(line.generation, token.record.Generation+1)
		switch {
		case token.Series != spec.Series:
			return line, nil, refusef("the name %q is taken by the token secret/%s; choose another --name", spec.Series, token.Name)
		case token.Status == Valid:
			return line, nil, refusef("series %q already has the token secret/%s; replace it with `kubectl ops tokens rotate %s -n %s`",
				spec.Series, token.Name, spec.Series, spec.Namespace)
		case token.Status == Pending:
			unfinished = append(unfinished, token)
		}
	}
	return line, unfinished, nil
}

// lineage ties a successor to the tokens before it.
type lineage struct {
	predecessor *Token
	generation  int
}

// issue is the all-or-nothing part of create and rotate.
func (s *Service) issue(ctx context.Context, spec Spec, line lineage, delivery Delivery) (*Token, error) {
	route, err := s.prepare(delivery.Output)
	if err != nil {
		return nil, err
	}
	m := &maker{Service: s, dryRun: delivery.DryRun}
	credential, err := m.credential(ctx, spec, line, route)
	if err == nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		err = delivery.Deliver(credential)
	}
	if err != nil {
		return nil, m.undo(ctx, err)
	}
	return credential.Token, nil
}

func (m *maker) credential(ctx context.Context, spec Spec, line lineage, route route) (*Credential, error) {
	secret, err := m.secret(ctx, spec, line)
	if err != nil {
		return nil, err
	}
	token := judge(secret, evidence{now: m.client.Now()})
	if token == nil {
		return nil, fmt.Errorf("the server changed the type of secret/%s to %s", secret.Name, secret.Type)
	}
	if m.dryRun.Active() {
		// No TokenRequest: the server issues a working token even in a dry run.
		token.Value, token.Status, token.Reason = Value{}, Pending, "this is a dry run"
		return &Credential{Token: token}, nil
	}
	switch spec.Type {
	case Bound:
		err = m.requestToken(ctx, token, spec)
	case Legacy:
		token, err = m.awaitFilled(ctx, secret)
	case Bootstrap:
	}
	if err != nil {
		return nil, err
	}
	if token.Status != Valid {
		return nil, fmt.Errorf("the new secret/%s is %s: %s", token.Name, token.Status, token.Reason)
	}
	if err := m.prove(ctx, token, route.Output); err != nil {
		return nil, err
	}
	return m.complete(ctx, token, route)
}

func (m *maker) secret(ctx context.Context, spec Spec, line lineage) (*corev1.Secret, error) {
	var account Account
	var err error
	if spec.Type == Bootstrap {
		// Any answer shows the server's clock, by which the token will expire.
		_, err = m.serverOlderThan(ctx, 0)
	} else {
		account, err = m.account(ctx, spec)
	}
	if err != nil {
		return nil, err
	}
	wanted, err := newSecret(spec, account, line, m.client.Now())
	if err != nil {
		return nil, err
	}
	secret, ours, err := createOnce(ctx, m, SecretKind, m.client.Core.Secrets(spec.Namespace), wanted)
	if err != nil {
		return nil, fmt.Errorf("cannot create secret/%s: %w", wanted.Name, withoutSecret(err, wanted.Data[bootstrapapi.BootstrapTokenSecretKey]))
	}
	if !ours {
		return nil, fmt.Errorf("the random name secret/%s is taken; run the command again", wanted.Name)
	}
	return secret, nil
}

func newSecret(spec Spec, account Account, line lineage, now time.Time) (*corev1.Secret, error) {
	secret := &corev1.Secret{Type: spec.Type.secretType(), ObjectMeta: metav1.ObjectMeta{
		Namespace:         spec.Namespace,
		Name:              freshName(spec),
		Labels:            map[string]string{},
		Annotations:       map[string]string{},
		CreationTimestamp: metav1.NewTime(now), // for a dry run; the server sets its own
	}}
	maps.Copy(secret.Labels, spec.Labels)
	r := record{Generation: line.generation, TTLSeconds: max(int64(spec.TTL/time.Second), 0)}
	if line.predecessor != nil {
		r.Replaces = line.predecessor.UID
	}
	if spec.Series != "" {
		secret.Labels[seriesLabel] = spec.Series
	} else if line.predecessor != nil {
		secret.Labels[originLabel] = line.predecessor.origin()
	}

	var err error
	switch spec.Type {
	case Bootstrap:
		if err := fillBootstrap(secret, spec, now); err != nil {
			return nil, err
		}
	case Legacy:
		r.Description = spec.Description
		fillLegacy(secret, account)
	case Bound:
		r.Description, r.Account, r.Audiences = spec.Description, account, spec.Audiences
	}
	secret.Annotations[recordAnnotation], err = r.encode()
	return secret, err
}

// freshName is chosen here, not by generateName, so that a create can be repeated safely. A
// name must never come back: a legacy Secret of the same name gets the very same token.
func freshName(spec Spec) string {
	const maxPrefix, randomLength = 54, 8
	prefix := cmp.Or(spec.Series, spec.ServiceAccount+"-token")
	return strings.TrimRight(prefix[:min(len(prefix), maxPrefix)], "-.") + "-" + rand.String(randomLength)
}

func (m *maker) awaitFilled(ctx context.Context, secret *corev1.Secret) (*Token, error) {
	start := reading{place: place{namespace: secret.Namespace, name: secret.Name}}
	start.Items, start.ResourceVersion = []*corev1.Secret{secret}, secret.ResourceVersion
	w := &waiter{Service: m.Service, subject: start.String(), needsValue: true, silentAtFirst: true}
	return w.run(ctx, []reading{start})
}

// withoutSecret guards against admission webhooks that quote the object they refuse.
func withoutSecret(err error, secret []byte) error {
	if len(secret) == 0 {
		return err
	}
	encoded := base64.RawStdEncoding.EncodeToString(secret)
	if text := strings.NewReplacer(string(secret), redacted, encoded, redacted).Replace(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}
