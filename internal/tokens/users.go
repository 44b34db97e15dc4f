package tokens

import (
	"cmp"
	"context"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubectl/pkg/util/podutils"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// secretUser is a pod or a workload, with the Secrets that it or its pod template uses.
type secretUser struct {
	token.ObjectRef
	secrets []string
}

// secretUsers are the pods, or the workloads, of one namespace.
type secretUsers struct {
	items []secretUser
	// forbidden is set if some could not be listed.
	forbidden error
}

// using returns those that use a target's Secret or pull Secrets. It is nil if it is not known that none does.
func (u secretUsers) using(t *target) (refs []token.ObjectRef) {
	if u.forbidden == nil {
		refs = []token.ObjectRef{}
	}
	names := t.secretNames()
	for _, user := range u.items {
		if names.HasAny(user.secrets...) {
			refs = append(refs, user.ObjectRef)
		}
	}
	slices.SortFunc(refs, func(a, b token.ObjectRef) int { return cmp.Compare(a.String(), b.String()) })
	return refs
}

// markInUse sets inUse on the targets that pods or pod templates use, or may use.
func (c *Cluster) markInUse(ctx context.Context, all targets) error {
	workloadsUnknown := false
	for namespace, group := range all.byNamespace(func(t *target) bool { return !t.gone || len(t.pullSecrets) > 0 }) {
		// A bound token's Secret is empty, so no template has a reason to name it.
		withWorkloads := slices.ContainsFunc(group, func(t *target) bool { return t.Type != token.Bound })
		pods, workloads, err := c.listSecretUsers(ctx, namespace, withWorkloads)
		if err != nil {
			return err
		}
		for _, t := range group {
			switch refs := append(pods.using(t), workloads.using(t)...); {
			case len(refs) > 0:
				t.inUse = "it is in use by " + report.FirstFew(lists.Map(refs, token.ObjectRef.String))
			case t.Type != token.Legacy:
				// Only legacy tokens are meant for pods, so the others need no right to see them.
			case pods.forbidden != nil:
				t.inUse = "pods may be using it, and you may not list them"
			case workloads.forbidden != nil:
				workloadsUnknown = true
			}
		}
	}
	if workloadsUnknown {
		c.Warnf("a workload with no running pod, such as a CronJob, may use the Secret: " +
			"you may not list all kinds of workload")
	}
	return nil
}

func (c *Cluster) listSecretUsers(
	ctx context.Context, namespace string, withWorkloads bool,
) (pods, workloads secretUsers, err error) {
	running := kube.Selection{Fields: "status.phase!=Succeeded,status.phase!=Failed", PageSize: 500}
	listing, err := kube.NewQuery(c.Client, c.Core.Pods(namespace), running, newSecretUser).List(ctx)
	pods = secretUsers{listing.Items, err}
	if kube.IgnoreForbidden(err) != nil || !withWorkloads {
		return pods, workloads, kube.IgnoreForbidden(err)
	}

	all := kube.Selection{PageSize: 500}
	var lock sync.Mutex
	err = forEachParallel([]kube.Query[secretUser]{
		kube.NewQuery(c.Client, c.Apps.Deployments(namespace), all, newSecretUser),
		kube.NewQuery(c.Client, c.Apps.StatefulSets(namespace), all, newSecretUser),
		kube.NewQuery(c.Client, c.Apps.DaemonSets(namespace), all, newSecretUser),
		kube.NewQuery(c.Client, c.Apps.ReplicaSets(namespace), all, newSecretUser),
		kube.NewQuery(c.Client, c.Core.ReplicationControllers(namespace), all, newSecretUser),
		kube.NewQuery(c.Client, c.Batch.CronJobs(namespace), all, newSecretUser),
		kube.NewQuery(c.Client, c.Batch.Jobs(namespace), all, newSecretUser),
	}, func(query kube.Query[secretUser]) error {
		listing, err := query.List(ctx)
		lock.Lock()
		defer lock.Unlock()
		workloads = secretUsers{append(workloads.items, listing.Items...), cmp.Or(workloads.forbidden, err)}
		return kube.IgnoreForbidden(err)
	})
	return pods, workloads, err
}

// newSecretUser gives no Secrets to a workload that starts no more pods.
func newSecretUser(object runtime.Object) secretUser {
	user := func(kind token.ObjectKind, spec corev1.PodSpec) secretUser {
		return secretUser{kind.Named(object.(metav1.Object).GetName()), secretsOf(spec)}
	}
	switch o := object.(type) {
	case *corev1.Pod:
		return user(token.PodKind, o.Spec)
	case *appsv1.Deployment:
		return user("Deployment", o.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		return user("StatefulSet", o.Spec.Template.Spec)
	case *appsv1.DaemonSet:
		return user("DaemonSet", o.Spec.Template.Spec)
	case *appsv1.ReplicaSet:
		// With a controller and no replicas, it is an earlier revision of a Deployment.
		if metav1.GetControllerOf(o) == nil || ptr.Deref(o.Spec.Replicas, 1) != 0 {
			return user("ReplicaSet", o.Spec.Template.Spec)
		}
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			return user("ReplicationController", o.Spec.Template.Spec)
		}
	case *batchv1.CronJob:
		return user("CronJob", o.Spec.JobTemplate.Spec.Template.Spec)
	case *batchv1.Job:
		if !slices.ContainsFunc(o.Status.Conditions, endsJob) {
			return user("Job", o.Spec.Template.Spec)
		}
	}
	return secretUser{}
}

func endsJob(c batchv1.JobCondition) bool {
	return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
}

func secretsOf(spec corev1.PodSpec) (names []string) {
	for _, pull := range spec.ImagePullSecrets {
		names = append(names, pull.Name)
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.Secret != nil:
			names = append(names, volume.Secret.SecretName)
		case volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil:
			names = append(names, volume.CSI.NodePublishSecretRef.Name)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					names = append(names, source.Secret.Name)
				}
			}
		}
	}
	podutils.VisitContainers(&spec, podutils.AllContainers, func(c *corev1.Container, _ podutils.ContainerType) bool {
		for _, source := range c.EnvFrom {
			if source.SecretRef != nil {
				names = append(names, source.SecretRef.Name)
			}
		}
		for _, variable := range c.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
				names = append(names, variable.ValueFrom.SecretKeyRef.Name)
			}
		}
		return true
	})
	return names
}
