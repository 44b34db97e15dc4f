package tokens

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
	appsfake "k8s.io/client-go/kubernetes/typed/apps/v1/fake"
	authenticationfake "k8s.io/client-go/kubernetes/typed/authentication/v1/fake"
	batchfake "k8s.io/client-go/kubernetes/typed/batch/v1/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corefake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	rbacfake "k8s.io/client-go/kubernetes/typed/rbac/v1/fake"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// fakeCluster is as much of an API server and a token controller as the order of an operation's
// steps needs. What a real server does is the business of the end-to-end tests.
type fakeCluster struct {
	t       *testing.T
	client  *Cluster
	fake    *clienttesting.Fake
	objects clienttesting.ObjectTracker

	lock     sync.Mutex
	messages []string
	changes  []string
}

func (f *fakeCluster) Progressf(format string, args ...any) { f.Warnf(format, args...) }

func (f *fakeCluster) Warnf(format string, args ...any) {
	f.lock.Lock()
	defer f.lock.Unlock()
	f.messages = append(f.messages, fmt.Sprintf(format, args...))
}

func (f *fakeCluster) ObjectChanged(c Change) {
	f.lock.Lock()
	defer f.lock.Unlock()
	f.changes = append(f.changes, fmt.Sprint(c.Kind.Named(c.Name), " ", c.Action))
}

// fakeCore answers 404 to the requests that have no typed client, such as /version.
type fakeCore struct{ corev1client.CoreV1Interface }

func (fakeCore) RESTClient() rest.Interface {
	return &restfake.RESTClient{
		NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
		Resp:                 &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody},
	}
}

// onFakeCluster runs a test on fake time, with the service account shop/ci.
func onFakeCluster(t *testing.T, test func(f *fakeCluster)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeCluster{t: t, fake: &clienttesting.Fake{}, objects: clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())}
		f.fake.AddReactor("create", "tokenreviews", f.reviewToken)
		f.fake.AddReactor("create", "*", f.create)
		f.fake.AddReactor("list", "secrets", f.listSecrets)
		f.fake.AddReactor("*", "*", clienttesting.ObjectReaction(f.objects))

		client, err := kube.NewClient(&rest.Config{Host: "http://cluster.invalid"})
		f.check(err)
		client.Core, client.Authentication = fakeCore{&corefake.FakeCoreV1{Fake: f.fake}}, &authenticationfake.FakeAuthenticationV1{Fake: f.fake}
		client.Apps, client.Batch, client.RBAC = &appsfake.FakeAppsV1{Fake: f.fake}, &batchfake.FakeBatchV1{Fake: f.fake}, &rbacfake.FakeRbacV1{Fake: f.fake}
		f.client = &Cluster{Client: client, Observer: f, Scope: Scope{Namespace: "shop", WithBootstrap: true}}
		f.add(&corev1.ServiceAccount{ObjectMeta: inShop("ci")})
		test(f)
	})
}

func inShop(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)}
}

func (f *fakeCluster) create(action clienttesting.Action) (bool, runtime.Object, error) {
	create := action.(clienttesting.CreateActionImpl)
	switch object := create.Object.(type) {
	case *authenticationv1.TokenRequest:
		object.Status.Token = f.sign(jwt.MapClaims{
			"iat": time.Now().Unix(), "exp": time.Now().Unix() + *object.Spec.ExpirationSeconds, "aud": object.Spec.Audiences,
			"kubernetes.io": jwt.MapClaims{"namespace": create.Namespace, "serviceaccount": f.account(create.Name), "secret": object.Spec.BoundObjectRef},
		})
		return true, object, nil
	case *corev1.Secret:
		object.UID = uuid.NewUUID()
		if account := object.Annotations[corev1.ServiceAccountNameKey]; object.Type == corev1.SecretTypeServiceAccountToken {
			const prefix = "kubernetes.io/serviceaccount/"
			object.Data = map[string][]byte{"token": []byte(f.sign(jwt.MapClaims{
				prefix + "namespace": object.Namespace, prefix + "secret.name": object.Name,
				prefix + "service-account.name": account, prefix + "service-account.uid": f.account(account).UID,
			}))}
		}
	case metav1.Object:
		object.SetUID(types.UID("uid-" + object.GetName()))
	}
	return clienttesting.ObjectReaction(f.objects)(create)
}

func (*fakeCluster) account(name string) token.Account {
	return token.Account{Name: name, UID: types.UID("uid-" + name)}
}

func (f *fakeCluster) sign(claims jwt.MapClaims) string {
	text, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte("key"))
	f.check(err)
	return text
}

// reviewToken accepts a token while its Secret exists.
func (f *fakeCluster) reviewToken(action clienttesting.Action) (bool, runtime.Object, error) {
	review := action.(clienttesting.CreateAction).GetObject().(*authenticationv1.TokenReview)
	claims := token.Parse(review.Spec.Token)
	review.Status.Authenticated = slices.Contains(f.secretNames(), claims.BoundTo.Name)
	return true, review, nil
}

func (f *fakeCluster) listSecrets(action clienttesting.Action) (bool, runtime.Object, error) {
	selector := action.(clienttesting.ListAction).GetListRestrictions().Fields
	return true, &corev1.SecretList{Items: slices.DeleteFunc(f.secrets(action.GetNamespace()), func(secret corev1.Secret) bool {
		return !selector.Matches(fields.Set{"metadata.name": secret.Name, "type": string(secret.Type)})
	})}, nil
}

func (f *fakeCluster) secrets(namespace string) []corev1.Secret {
	list, err := f.objects.List(corev1.SchemeGroupVersion.WithResource("secrets"), corev1.SchemeGroupVersion.WithKind("Secret"), namespace)
	f.check(err)
	return list.(*corev1.SecretList).Items
}

func (f *fakeCluster) secretNames() (names []string) {
	for _, secret := range f.secrets("") {
		names = append(names, secret.Name)
	}
	return names
}

func (f *fakeCluster) forbid(verb, resource string) {
	f.fake.PrependReactor(verb, resource, func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "", errors.New("no"))
	})
}

func (f *fakeCluster) add(objects ...runtime.Object) {
	for _, object := range objects {
		f.check(f.objects.Add(object))
	}
}

// newToken creates a token, by default for shop/ci.
func (f *fakeCluster) newToken(spec Spec) (made *token.Token) {
	f.t.Helper()
	if spec.Namespace = "shop"; spec.Type != token.Bootstrap && spec.Roles == nil {
		spec.ServiceAccount = cmp.Or(spec.ServiceAccount, "ci")
	}
	f.check(f.client.Create(f.t.Context(), spec, deliverTo(&made)))
	f.changes = nil
	return made
}

func allowDelivery(string, []*token.Token) error { return nil }

func deliverTo(made **token.Token) Delivery {
	return Delivery{Output: Output{Format: TokenFormat}, Check: allowDelivery, Deliver: func(credential *Credential) error {
		*made = credential.Token
		return nil
	}}
}

func (f *fakeCluster) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fakeCluster) wantError(err error, text string) {
	f.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func (f *fakeCluster) wantSecrets(names ...string) {
	f.t.Helper()
	if got := f.secretNames(); !sets.New(got...).Equal(sets.New(names...)) {
		f.t.Errorf("the Secrets are %q, want %q", got, names)
	}
}
