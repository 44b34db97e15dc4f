package sandbox

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

const (
	systemUser = "sandbox-system"
	// The API server reads its token file once, so all users are made in advance.
	usersOfEachKind = 5000
)

// User is an identity that nobody else has, so the audit log tells its requests apart.
type User struct {
	Name  string
	Token string
}

func (c *Cluster) token(user string) string { return user + "-" + c.Secret }

func (c *Cluster) tokenTable() []byte {
	var table bytes.Buffer
	add := func(user, group string) { fmt.Fprintf(&table, "%s,%s,%s,%s\n", c.token(user), user, user, group) }
	add(systemUser, "system:masters")
	for i := 1; i <= usersOfEachKind; i++ {
		add(fmt.Sprintf("admin-%d", i), "system:masters")
		add(fmt.Sprintf("user-%d", i), "sandbox:users")
	}
	return table.Bytes()
}

// NewAdmin returns a new user with every right.
func (c *Cluster) NewAdmin() (User, error) { return c.claim("admin") }

// NewUser returns a new user with no rights until Grant gives it some.
func (c *Cluster) NewUser() (User, error) { return c.claim("user") }

// claim takes the first name whose folder it can create, which is safe among
// goroutines and processes alike.
func (c *Cluster) claim(kind string) (User, error) {
	for i := 1; i <= usersOfEachKind; i++ {
		name := fmt.Sprintf("%s-%d", kind, i)
		if err := os.Mkdir(c.path(name), 0o700); !errors.Is(err, fs.ErrExist) {
			return User{Name: name, Token: c.token(name)}, err
		}
	}
	return User{}, fmt.Errorf("all %d %s names are taken", usersOfEachKind, kind)
}

// Grant gives a user rights in one namespace, or everywhere if that is empty, and
// returns once the API server honours them.
func (c *Cluster) Grant(ctx context.Context, user, namespace string, rules ...rbacv1.PolicyRule) error {
	if len(rules) == 0 {
		return nil
	}
	client, err := kubernetes.NewForConfig(c.Config())
	if err != nil {
		return err
	}
	rbac, create := client.RbacV1(), metav1.CreateOptions{}
	// The user may have any of the rules already, so a right that only this role gives shows that it applies.
	own := &authorizationv1.ResourceAttributes{
		Namespace: namespace, Verb: "get", Group: "sandbox", Resource: rand.Text(),
	}
	rules = append(slices.Clone(rules), rbacv1.PolicyRule{
		Verbs: []string{own.Verb}, APIGroups: []string{own.Group}, Resources: []string{own.Resource},
	})
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: "sandbox-"}, Rules: rules}
	role, err = rbac.ClusterRoles().Create(ctx, role, create)
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Name: role.Name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	ref := rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name}
	if namespace == metav1.NamespaceAll {
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}, create)
	} else {
		_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}, create)
	}
	if err != nil {
		return err
	}
	question := &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: own},
	}
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		review, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, question, create)
		return err == nil && review.Status.Allowed, err
	})
}
