package tokens_test

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const (
	lastUsedLabel     = "kubernetes.io/legacy-token-last-used"
	invalidSinceLabel = "kubernetes.io/legacy-token-invalid-since"
	holdFinalizer     = "example.com/hold"
)

func (e *env) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{"test": e.Namespace}, Annotations: map[string]string{}}
}

func (e *env) addAccount(name string) *corev1.ServiceAccount {
	e.T.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: e.meta(name)}
	e.Add(account)
	// Before 1.24 the controller gives every account a token, and pods need it to be there.
	if !e.AtLeast(24) {
		e.Eventually("the account's own token", func() bool { return len(e.references(name)) > 0 })
	}
	return account
}

// references returns the names in an account's secrets and imagePullSecrets.
func (e *env) references(name string) []string {
	e.T.Helper()
	account, err := e.Client.CoreV1().ServiceAccounts(e.Namespace).Get(e.T.Context(), name, metav1.GetOptions{})
	e.Check(err)
	var names []string
	for _, reference := range account.Secrets {
		names = append(names, reference.Name)
	}
	for _, reference := range account.ImagePullSecrets {
		names = append(names, reference.Name)
	}
	return names
}

func (e *env) wantReferences(account string, want bool, names ...string) {
	e.T.Helper()
	references := e.references(account)
	for _, name := range names {
		if slices.Contains(references, name) != want {
			e.T.Errorf("%s refers to %q; want %s among them: %t", account, references, name, want)
		}
	}
}

func (e *env) patchAccount(name, strategicPatch string) {
	e.T.Helper()
	_, err := e.Client.CoreV1().ServiceAccounts(e.Namespace).Patch(e.T.Context(), name, types.StrategicMergePatchType, []byte(strategicPatch), metav1.PatchOptions{})
	e.Check(err)
}

func (e *env) deleteAccount(name string) {
	e.T.Helper()
	e.Check(e.Client.CoreV1().ServiceAccounts(e.Namespace).Delete(e.T.Context(), name, metav1.DeleteOptions{}))
}

// legacySecret is what people write in a manifest.
func (e *env) legacySecret(name, account string) *corev1.Secret {
	secret := harness.LegacySecret(name, account)
	secret.Labels = e.meta(name).Labels
	return secret
}

// addLegacy adds a Secret and returns its token once the controller has filled it.
func (e *env) addLegacy(secret *corev1.Secret) string {
	e.T.Helper()
	e.Add(secret)
	return e.AwaitToken(secret.Name)
}

// addUnfilled adds a legacy Secret that has no room for a token until fill is called.
func (e *env) addUnfilled(name string) (fill func()) {
	e.T.Helper()
	secret := e.legacySecret(name, "ci")
	secret.Data = map[string][]byte{"ballast": bytes.Repeat([]byte("x"), corev1.MaxSecretSize)}
	e.Add(secret)
	return func() { e.patchSecret(name, `{"data":{"ballast":null}}`) }
}

// addPullSecret links a pull Secret to a token as OpenShift does, and has "ci" refer to both.
func (e *env) addPullSecret(name, tokenName, value string) {
	e.T.Helper()
	secret := &corev1.Secret{ObjectMeta: e.meta(name), Type: corev1.SecretTypeDockercfg, StringData: map[string]string{".dockercfg": "{}"}}
	secret.Annotations = map[string]string{
		corev1.ServiceAccountNameKey:      "ci",
		"openshift.io/token-secret.name":  tokenName,
		"openshift.io/token-secret.value": value,
	}
	e.Add(secret)
	e.patchAccount("ci", `{"secrets":[{"name":"`+tokenName+`"},{"name":"`+name+`"}],"imagePullSecrets":[{"name":"`+name+`"},{"name":"registry"}]}`)
}

// bootstrapSecret returns a working token, changed by the given fields, and its value.
func (e *env) bootstrapSecret(fields map[string]string) (*corev1.Secret, string) {
	id, secretHalf := rand.String(6), rand.String(16)
	secret := &corev1.Secret{ObjectMeta: e.meta("bootstrap-token-" + id), Type: corev1.SecretTypeBootstrapToken, Data: map[string][]byte{
		"token-id": []byte(id), "token-secret": []byte(secretHalf), "usage-bootstrap-authentication": []byte("true"),
	}}
	secret.Namespace = system
	for key, text := range fields {
		secret.Data[key] = []byte(text)
	}
	return secret, id + "." + secretHalf
}

// addPod adds a pod that stays Pending, which is use enough.
func (e *env) addPod(name string, edit func(*corev1.PodSpec)) *corev1.Pod {
	e.T.Helper()
	pod := &corev1.Pod{ObjectMeta: e.meta(name), Spec: corev1.PodSpec{
		SchedulerName: "none", AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "main", Image: "app"}},
	}}
	edit(&pod.Spec)
	e.Add(pod)
	return pod
}

func mounting(secret string) func(*corev1.PodSpec) {
	return func(spec *corev1.PodSpec) {
		spec.Volumes = []corev1.Volume{{Name: "token", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}}}
	}
}

// secret returns nil if there is none of that name in the test's namespace.
func (e *env) secret(name string) *corev1.Secret {
	e.T.Helper()
	secret, err := e.Client.CoreV1().Secrets(e.Namespace).Get(e.T.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	e.Check(err)
	return secret
}

func (e *env) patchSecret(name, mergePatch string) {
	e.T.Helper()
	_, err := e.Client.CoreV1().Secrets(e.Namespace).Patch(e.T.Context(), name, types.MergePatchType, []byte(mergePatch), metav1.PatchOptions{})
	e.Check(err)
}

func (e *env) deleteSecret(name string) {
	e.T.Helper()
	e.Check(e.Client.CoreV1().Secrets(e.Namespace).Delete(e.T.Context(), name, metav1.DeleteOptions{}))
}
