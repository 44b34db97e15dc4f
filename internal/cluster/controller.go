package cluster

import (
	"cmp"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Controller is what a drain needs to know of a pod's owner, or of that owner's Deployment.
type Controller struct {
	Ref
	UID     types.UID
	Owner   *Owner
	Manager Manager
	// Template is set for the controllers that replace a pod on another node.
	Template *Template
	// Retries is set for a Job.
	Retries *Retries
	// Replicas is how many pods a Scalable controller wants: none, once it is being deleted.
	Replicas int
	// ReadyReplicas comes from the status, for when the pods themselves were not read.
	ReadyReplicas  int
	MinReady       time.Duration
	Selector       *metav1.LabelSelector
	TemplateLabels labels.Set
	// TemplateNode is set if the template names a node, which bypasses the scheduler.
	TemplateNode string
	// Failure is the ReplicaFailure condition's message: why pods cannot be created.
	Failure string
	// NoOverlap is the setting by which a Deployment rules out running an extra pod.
	NoOverlap  ObstacleKind
	RollingOut bool
	// ProgressDeadline is set for a Deployment.
	ProgressDeadline time.Duration
	// Ordered is set for a StatefulSet that creates no pod while an earlier one is not ready.
	Ordered bool
	// HasScale is set for a custom resource with a /scale, and ScaleRead if Replicas came from it.
	HasScale, ScaleRead bool
	// Migration is set for a virtual machine.
	Migration Migration
}

// NewController reduces an object of any kind that is Readable.
func NewController(object runtime.Object) (c *Controller) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		c = newController(KindDeployment, o, o.Spec.Selector, &o.Spec.Template)
		c.readScale(o, o.Spec.Replicas, o.Status.ReadyReplicas, o.Spec.MinReadySeconds)
		c.readRollout(o)
	case *appsv1.ReplicaSet:
		c = newController(KindReplicaSet, o, o.Spec.Selector, &o.Spec.Template)
		c.readScale(o, o.Spec.Replicas, o.Status.ReadyReplicas, o.Spec.MinReadySeconds)
		for _, condition := range o.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
				c.Failure = condition.Message
			}
		}
	case *corev1.ReplicationController:
		template := cmp.Or(o.Spec.Template, &corev1.PodTemplateSpec{})
		c = newController(KindReplicationController, o, &metav1.LabelSelector{MatchLabels: o.Spec.Selector}, template)
		c.readScale(o, o.Spec.Replicas, o.Status.ReadyReplicas, o.Spec.MinReadySeconds)
		for _, condition := range o.Status.Conditions {
			if condition.Type == corev1.ReplicationControllerReplicaFailure &&
				condition.Status == corev1.ConditionTrue {
				c.Failure = condition.Message
			}
		}
	case *appsv1.StatefulSet:
		c = newController(KindStatefulSet, o, o.Spec.Selector, &o.Spec.Template)
		c.readScale(o, o.Spec.Replicas, o.Status.ReadyReplicas, o.Spec.MinReadySeconds)
		c.Ordered = o.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
		c.Template.Revision = o.Status.UpdateRevision
		for _, claim := range o.Spec.VolumeClaimTemplates {
			c.Template.claims = append(c.Template.claims, claim.Name)
		}
		if rolling := o.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
			c.Template.Partition = int(ptr.Deref(rolling.Partition, 0))
		}
	case *appsv1.DaemonSet:
		c = newController(KindDaemonSet, o, o.Spec.Selector, &o.Spec.Template)
	case *batchv1.Job:
		c = newController(KindJob, o, o.Spec.Selector, &o.Spec.Template)
		c.Retries = retriesOf(o)
	}
	return c
}

func newController(
	kind Kind, object metav1.Object, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec,
) *Controller {
	c := &Controller{
		Manager:        managerOf(object),
		Ref:            kind.Named(object.GetNamespace(), object.GetName()),
		UID:            object.GetUID(),
		Owner:          controllerOf(object),
		Selector:       selector,
		TemplateLabels: template.Labels,
		TemplateNode:   template.Spec.NodeName,
	}
	if kind != KindDeployment && kind != KindDaemonSet {
		c.Template = newTemplate(template)
		c.Template.Editable = c.Owner == nil && (kind == KindReplicaSet || kind == KindReplicationController)
	}
	return c
}

func (c *Controller) readScale(object metav1.Object, replicas *int32, ready, minReadySeconds int32) {
	if object.GetDeletionTimestamp() == nil {
		c.Replicas = int(ptr.Deref(replicas, 1))
	}
	c.ReadyReplicas = int(ready)
	c.MinReady = time.Duration(minReadySeconds) * time.Second
}

func (c *Controller) readRollout(d *appsv1.Deployment) {
	c.ProgressDeadline = time.Duration(ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0)) * time.Second
	c.RollingOut = d.Status.Replicas > d.Status.UpdatedReplicas && !d.Spec.Paused
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			c.Failure = condition.Message
		}
	}
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		c.NoOverlap = RecreateStrategy
	} else if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
		// A maxSurge that is left out is an error here, and 25% on the server.
		if extra, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, 100, true); err == nil && extra == 0 {
			c.NoOverlap = ZeroMaxSurge
		}
	}
}
