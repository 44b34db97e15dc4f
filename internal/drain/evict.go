package drain

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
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
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// evictionGrace lets an eviction in flight end after a deadline or a signal. The server charges
// the budget before it deletes the pod, and a cut in between blocks that budget for two minutes.
const evictionGrace = 750 * time.Millisecond

// outdatedError means that a fresh read no longer shows what an action was decided on.
type outdatedError struct {
	what string
	// closed is set if the replacement's node is.
	closed *cluster.Node
}

func (e outdatedError) Error() string { return e.what }

// perform makes an action's requests. Only a Confirm retries: the stepper paces the others.
func (o *Operation) perform(ctx context.Context, action step.Action) step.Result {
	result := step.Result{Action: action}
	var err error
	switch action.Verb {
	case step.Confirm:
		o.confirm(ctx, &result)
	case step.Evict, step.Delete:
		err = o.remove(ctx, action)
	case step.Surge:
		err = o.surge(ctx, action)
		if err == nil && !o.DryRun.Active() {
			o.Listen(report.PodEvent(report.PodSurging, action.Pod))
		}
	case step.Restore:
		err = o.restore(ctx, action.Pod)
	}
	if err != nil {
		o.classify(ctx, &result, err)
	}
	return result
}

func (o *Operation) confirm(ctx context.Context, result *step.Result) {
	var reads errgroup.Group
	reads.Go(func() (err error) {
		result.FreshPods, err = o.Reader.PodsOn(ctx, result.Action.Node)
		return err
	})
	reads.Go(func() (err error) {
		result.FreshNode, err = o.Reader.Node(ctx, result.Action.Node)
		return err
	})
	if err := reads.Wait(); err != nil {
		result.Answer, result.Message = step.Fatal, err.Error()
	}
}

func (o *Operation) remove(ctx context.Context, action step.Action) error {
	if err := cmp.Or(o.checkPreconditions(ctx, action), ctx.Err()); err != nil {
		return err
	}
	pod := action.Pod
	// The UID keeps a retry from hitting a StatefulSet's new pod of the same name.
	options := &metav1.DeleteOptions{
		GracePeriodSeconds: cmp.Or(action.GracePeriod, o.Options.GracePeriod),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		DryRun:             o.DryRun.Options(),
	}
	rest := o.Client.Core.RESTClient()
	request := rest.Delete().Body(options)
	if action.Verb == step.Evict {
		name := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}
		// Webhooks see a dry run as real unless the URL says so too.
		request = rest.Post().SubResource("eviction").
			Body(&policyv1.Eviction{ObjectMeta: name, DeleteOptions: options}).
			VersionedParams(&metav1.CreateOptions{DryRun: options.DryRun}, scheme.ParameterCodec)
	}
	ctx, cancel := kube.WithGrace(ctx, evictionGrace)
	defer cancel()
	// Left to itself, client-go silently waits through ten Retry-After pauses.
	return request.Namespace(pod.Namespace).Resource("pods").Name(pod.Name).MaxRetries(0).Do(ctx).Error()
}

// checkPreconditions confirms the readiness on which an eviction was decided, since a watch may
// lag. A role that may not make these reads goes by the watch.
func (o *Operation) checkPreconditions(ctx context.Context, action step.Action) error {
	seen, notAfter := action.Recheck, action.NotAfter
	if seen == nil {
		return nil
	}
	var reads errgroup.Group
	reads.Go(func() error {
		current, err := o.currentPod(ctx, seen)
		if err == nil && !action.StillValid(cluster.NewPod(current)) {
			return outdatedError{what: "the readiness of pod " + seen.Path() + " has changed"}
		}
		return kube.IgnoreForbidden(err)
	})
	if action.RequireOpen {
		reads.Go(func() error {
			object, err := o.Client.Core.Nodes().Get(ctx, seen.Node, metav1.GetOptions{})
			notAfter = time.Now().Add(step.RecheckLimit)
			if err != nil {
				return kube.IgnoreForbidden(err)
			}
			if node := cluster.NewNode(object); node.Closed() != "" {
				return outdatedError{"node " + node.Name + " is " + node.Closed(), node}
			}
			return nil
		})
	}
	err := reads.Wait()
	if err == nil && !notAfter.IsZero() && time.Now().After(notAfter) {
		return outdatedError{what: "the read on which it was decided is too old"}
	}
	return err
}

// currentPod reads a pod afresh, and fails if only another of the same name is left.
func (o *Operation) currentPod(ctx context.Context, pod *cluster.Pod) (*corev1.Pod, error) {
	current, err := o.Client.Core.Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && current.UID != pod.UID {
		return nil, outdatedError{what: "pod " + pod.Path() + " is gone"}
	}
	return current, err
}

// classify sorts a failed request by what follows from it.
func (o *Operation) classify(ctx context.Context, result *step.Result, err error) {
	verb := result.Action.Verb
	seconds, _ := apierrors.SuggestsClientDelay(err)
	result.Message, result.RetryAfter = o.Client.Explain(err).Error(), time.Duration(seconds)*time.Second
	change, outdated := errors.AsType[outdatedError](err)
	// Only the message tells of a webhook, which chooses its own status code, such as Strimzi's 500 or KubeVirt's 429.
	webhook := regexp.MustCompile(`(?:admission|failed calling) webhook "([^"]*)`).FindStringSubmatch(err.Error())
	code, answered := kube.StatusCode(err)
	budget, overBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case webhook != nil && verb != step.Surge && verb != step.Restore:
		result.Answer, result.RefusedBy = step.Denied, webhook[1]
	case outdated || code == http.StatusNotFound || code == http.StatusConflict:
		result.Answer, result.FreshNode = step.Outdated, change.closed
	case overBudget:
		result.Answer, result.Message = step.OverBudget, budget.Message
		result.RefusedBy, _, _ = strings.Cut(strings.TrimPrefix(budget.Message, "The disruption budget "), " ")
	case code == http.StatusInternalServerError && strings.Contains(err.Error(), "more than one PodDisruptionBudget"):
		result.Answer = step.BudgetsOverlap
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		result.Answer = step.NamespaceTerminating
	case o.Client.Transient(err) || ctx.Err() != nil:
		result.Answer, result.Unreached = step.Unanswered, !answered || code > http.StatusInternalServerError
	case !answered || code == http.StatusUnauthorized ||
		code == http.StatusForbidden && o.Reader.Denies(ctx, rightTo(verb), result.Action.Pod.Ref()):
		result.Answer = step.Fatal
	default:
		result.Answer = step.Denied
	}
}
