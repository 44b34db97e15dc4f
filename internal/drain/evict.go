package drain

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// evictionGrace lets an eviction in flight end after a deadline or a signal. The server charges
// the budget before it deletes the pod, and a cut in between blocks that budget for two minutes.
const evictionGrace = 750 * time.Millisecond

// preconditionFailedError means that a fresh read no longer shows what an action was decided on.
type preconditionFailedError struct {
	what string
	// closed is set if the replacement's node is.
	closed *cluster.Node
}

func (e preconditionFailedError) Error() string { return e.what }

// perform makes an action's requests. Only a Confirm retries: the stepper paces the others.
func (d *Drainer) perform(ctx context.Context, action step.Action, dryRun kube.DryRun) step.Result {
	var err error
	switch action.Verb {
	case step.Confirm:
		return d.confirm(ctx, action)
	case step.Evict, step.Delete:
		err = d.remove(ctx, action, dryRun)
	case step.Surge:
		err = d.surge(ctx, action, dryRun)
	case step.Restore:
		err = d.restore(ctx, action.Pod, dryRun)
	}
	return d.resultOf(ctx, action, err)
}

func (d *Drainer) confirm(ctx context.Context, action step.Action) step.Result {
	result := step.Result{Action: action}
	var reads errgroup.Group
	reads.Go(func() (err error) {
		result.FreshPods, err = d.Reader.PodsOn(ctx, action.Node)
		return err
	})
	reads.Go(func() (err error) {
		result.FreshNode, err = d.Reader.Node(ctx, action.Node)
		return err
	})
	if err := reads.Wait(); err != nil {
		result.Answer, result.Message = step.Fatal, err.Error()
	}
	return result
}

func (d *Drainer) remove(ctx context.Context, action step.Action, dryRun kube.DryRun) error {
	if err := d.recheck(ctx, action); err != nil {
		return err
	}
	pod := action.Pod
	// The UID keeps a retry from hitting a StatefulSet's new pod of the same name.
	options := &metav1.DeleteOptions{
		GracePeriodSeconds: cmp.Or(action.GracePeriod, d.Options.GracePeriod),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		DryRun:             dryRun.Options(),
	}
	rest := d.Client.Core.RESTClient()
	request := rest.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(options)
	if action.Verb == step.Evict {
		name := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
		// Webhooks see a dry run as real unless the URL says so too.
		request = rest.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			VersionedParams(&metav1.CreateOptions{DryRun: dryRun.Options()}, scheme.ParameterCodec).
			Body(&policyv1.Eviction{ObjectMeta: name, DeleteOptions: options})
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	graceful, release := kube.WithGrace(ctx, evictionGrace)
	defer release()
	// Left to itself, client-go silently waits through ten Retry-After pauses.
	return request.MaxRetries(0).Do(graceful).Error()
}

// recheck confirms the readiness on which an eviction was decided, since a watch may lag. A role
// that may not make these reads goes by the watch.
func (d *Drainer) recheck(ctx context.Context, action step.Action) error {
	seen := action.Rechecked()
	if seen == nil {
		return nil
	}
	var reads errgroup.Group
	reads.Go(func() error {
		current, err := d.currentPod(ctx, seen)
		if err == nil && !action.StillValid(cluster.NewPod(current)) {
			return preconditionFailedError{what: "the readiness of pod " + seen.Path() + " has changed"}
		}
		return unlessForbidden(err)
	})
	notAfter := action.NotAfter
	if action.RequireOpen {
		reads.Go(func() error {
			err := d.requireOpen(ctx, seen.Node)
			notAfter = time.Now().Add(step.RecheckLimit)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	if !notAfter.IsZero() && time.Now().After(notAfter) {
		return preconditionFailedError{what: "the read on which it was decided is too old"}
	}
	return nil
}

func (d *Drainer) requireOpen(ctx context.Context, name string) error {
	object, err := d.Client.Core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return unlessForbidden(err)
	}
	if node := cluster.NewNode(object); node.Closed() != "" {
		return preconditionFailedError{what: "node " + name + " is " + node.Closed(), closed: node}
	}
	return nil
}

func unlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// currentPod reads a pod afresh, and fails if only another of the same name is left.
func (d *Drainer) currentPod(ctx context.Context, pod *cluster.Pod) (*corev1.Pod, error) {
	current, err := d.Client.Core.Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && current.UID != pod.UID {
		return nil, preconditionFailedError{what: "pod " + pod.Path() + " is gone"}
	}
	return current, err
}

func (d *Drainer) resultOf(ctx context.Context, action step.Action, err error) step.Result {
	result := step.Result{Action: action}
	if err == nil {
		return result
	}
	seconds, _ := apierrors.SuggestsClientDelay(err)
	result.Message, result.RetryAfter = d.Client.Explain(err).Error(), time.Duration(seconds)*time.Second
	change, outdated := errors.AsType[preconditionFailedError](err)
	webhook, byWebhook := refusingWebhook(err)
	code, answered := kube.StatusCode(err)
	budget, overBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case byWebhook && action.Verb != step.Surge && action.Verb != step.Restore:
		result.Answer, result.RefusedBy = step.Denied, webhook
	case outdated || code == http.StatusNotFound || code == http.StatusConflict:
		result.Answer, result.FreshNode = step.Outdated, change.closed
	case overBudget:
		result.Answer, result.Message = step.OverBudget, budget.Message
		result.RefusedBy, _, _ = strings.Cut(strings.TrimPrefix(budget.Message, "The disruption budget "), " ")
	case code == http.StatusInternalServerError && strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		result.Answer = step.BudgetsOverlap
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		result.Answer = step.NamespaceTerminating
	case d.Client.Transient(err) || ctx.Err() != nil:
		result.Answer, result.Unreached = step.Unanswered, !answered || code > http.StatusInternalServerError
	case !answered || code == http.StatusUnauthorized ||
		code == http.StatusForbidden && d.denied(ctx, rightTo(action.Verb), action.Pod.Ref()):
		result.Answer = step.Fatal
	default:
		result.Answer = step.Denied
	}
	return result
}

// refusingWebhook names the webhook that denied a request, or that could not be called. Only the
// message tells: a webhook chooses its own status code, such as Strimzi's 500 or KubeVirt's 429.
func refusingWebhook(err error) (name string, refused bool) {
	for _, opening := range []string{`admission webhook "`, `failed calling webhook "`} {
		if _, rest, found := strings.Cut(err.Error(), opening); found {
			name, _, _ = strings.Cut(rest, `"`)
			return name, true
		}
	}
	return "", false
}
