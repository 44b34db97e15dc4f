package tokens

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// secretUser is a pod, or a workload whose pod template uses Secrets.
type secretUser struct {
	ref     token.ObjectRef
	secrets []string
}

// secretUsers holds what uses the Secrets of one namespace.
type secretUsers struct {
	pods, workloads []secretUser
	// podsErr and workloadsErr are set if a list was forbidden.
	podsErr, workloadsErr error
}

// targetsInUse returns the targets that pods or pod templates use or may use, each with the reason.
func (c *Client) targetsInUse(ctx context.Context, targets []*deletionTarget) (map[*deletionTarget]string, error) {
	byNamespace := map[string][]*deletionTarget{}
	for _, t := range targets {
		if t.token != nil || len(t.pullSecrets) > 0 {
			byNamespace[t.Namespace] = append(byNamespace[t.Namespace], t)
		}
	}
	inUse := map[*deletionTarget]string{}
	var workloadsErr error
	for namespace, targets := range byNamespace {
		// A bound token's Secret is empty, so no template has a reason to name it.
		withWorkloads := slices.ContainsFunc(targets, func(t *deletionTarget) bool {
			return t.token == nil || t.token.Type != token.Bound
		})
		users, err := c.listSecretUsers(ctx, namespace, withWorkloads)
		if err != nil {
			return nil, err
		}
		for _, t := range targets {
			// Only legacy tokens are meant for pods, so the others need no right to see them.
			meantForPods := t.token == nil || t.token.Type == token.Legacy
			switch refs := usersOf(t, users.pods, users.workloads); {
			case len(refs) > 0:
				inUse[t] = "it is in use by " + summarize(refs)
			case meantForPods && users.podsErr != nil:
				inUse[t] = "pods may be using it, and you may not list them"
			case meantForPods:
				workloadsErr = cmp.Or(workloadsErr, users.workloadsErr)
			}
		}
	}
	if workloadsErr != nil {
		c.warnf("a workload with no running pod, such as a CronJob, may use the Secret: " +
			"you may not list all kinds of workload")
	}
	return inUse, nil
}

func (c *Client) listSecretUsers(
	ctx context.Context, namespace string, withWorkloads bool,
) (users secretUsers, err error) {
	running := kube.Selection{Fields: "status.phase!=Succeeded,status.phase!=Failed", PageSize: 500}
	pods, err := kube.NewQuery(c.kube, c.kube.Core.Pods(namespace), running, func(pod *corev1.Pod) secretUser {
		return secretUser{token.ObjectRef{Kind: token.PodKind, Name: pod.Name}, secretsOf(&pod.Spec)}
	}).List(ctx)
	users.pods, users.podsErr = pods.Items, err
	if ignoreForbidden(err) != nil || !withWorkloads {
		return users, ignoreForbidden(err)
	}

	apps, batch := c.kube.Apps, c.kube.Batch
	var lock sync.Mutex
	err = forEachParallel([]kube.Query[secretUser]{
		templates(c, "Deployment", apps.Deployments(namespace), func(w *appsv1.Deployment) *corev1.PodTemplateSpec {
			return &w.Spec.Template
		}),
		templates(c, "StatefulSet", apps.StatefulSets(namespace), func(w *appsv1.StatefulSet) *corev1.PodTemplateSpec {
			return &w.Spec.Template
		}),
		templates(c, "DaemonSet", apps.DaemonSets(namespace), func(w *appsv1.DaemonSet) *corev1.PodTemplateSpec {
			return &w.Spec.Template
		}),
		templates(c, "ReplicaSet", apps.ReplicaSets(namespace), func(w *appsv1.ReplicaSet) *corev1.PodTemplateSpec {
			if metav1.GetControllerOf(w) != nil && ptr.Deref(w.Spec.Replicas, 1) == 0 {
				return nil // an earlier revision of a Deployment
			}
			return &w.Spec.Template
		}),
		templates(c, "ReplicationController", c.kube.Core.ReplicationControllers(namespace),
			func(w *corev1.ReplicationController) *corev1.PodTemplateSpec { return w.Spec.Template }),
		templates(c, "CronJob", batch.CronJobs(namespace), func(w *batchv1.CronJob) *corev1.PodTemplateSpec {
			return &w.Spec.JobTemplate.Spec.Template
		}),
		templates(c, "Job", batch.Jobs(namespace), func(w *batchv1.Job) *corev1.PodTemplateSpec {
			if slices.ContainsFunc(w.Status.Conditions, func(c batchv1.JobCondition) bool {
				return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) &&
					c.Status == corev1.ConditionTrue
			}) {
				return nil
			}
			return &w.Spec.Template
		}),
	}, func(query kube.Query[secretUser]) error {
		listing, err := query.List(ctx)
		lock.Lock()
		defer lock.Unlock()
		users.workloads, users.workloadsErr = append(users.workloads, listing.Items...), cmp.Or(users.workloadsErr, err)
		return ignoreForbidden(err)
	})
	return users, err
}

// templates is the query for one kind of workload. template returns nil for one that starts no more pods.
func templates[List runtime.Object, Workload interface {
	runtime.Object
	metav1.Object
}](c *Client, kind token.ObjectKind, resource kube.Resource[List],
	template func(Workload) *corev1.PodTemplateSpec) kube.Query[secretUser] {
	return kube.NewQuery(c.kube, resource, kube.Selection{PageSize: 500}, func(workload Workload) secretUser {
		user := secretUser{ref: token.ObjectRef{Kind: kind, Name: workload.GetName()}}
		if pod := template(workload); pod != nil {
			user.secrets = secretsOf(&pod.Spec)
		}
		return user
	})
}

// usersOf returns those in each list that use a target's Secret or any of its pull Secrets, list by list.
func usersOf(t *deletionTarget, lists ...[]secretUser) []token.ObjectRef {
	names := sets.New(t.Name)
	for _, pull := range t.pullSecrets {
		names.Insert(pull.name)
	}
	refs := []token.ObjectRef{}
	for _, users := range lists {
		first := len(refs)
		for _, user := range users {
			if names.HasAny(user.secrets...) {
				refs = append(refs, user.ref)
			}
		}
		slices.SortFunc(refs[first:], func(a, b token.ObjectRef) int { return cmp.Compare(a.String(), b.String()) })
	}
	return refs
}

func summarize(refs []token.ObjectRef) string {
	const shown = 3
	var names []string
	for _, ref := range refs[:min(len(refs), shown)] {
		names = append(names, ref.String())
	}
	text := strings.Join(names, ", ")
	if len(refs) > shown {
		text += fmt.Sprintf(" and %d more", len(refs)-shown)
	}
	return text
}

func secretsOf(spec *corev1.PodSpec) []string {
	var names []string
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
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	for _, ephemeral := range spec.EphemeralContainers {
		containers = append(containers, corev1.Container(ephemeral.EphemeralContainerCommon))
	}
	for _, container := range containers {
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				names = append(names, source.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
				names = append(names, variable.ValueFrom.SecretKeyRef.Name)
			}
		}
	}
	return names
}
