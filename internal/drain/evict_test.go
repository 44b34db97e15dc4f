package drain

import (
	"errors"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/test/fakeapi"
)

func statusWithCause(code int32, cause metav1.CauseType) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: cause}}},
	}}
}

func TestAnswersToAnEviction(t *testing.T) {
	for name, c := range map[string]struct {
		response error
		want     step.Answer
	}{
		"accepted":        {nil, step.Accepted},
		"pod is gone":     {apierrors.NewNotFound(corev1.Resource("pods"), "web-0"), step.Outdated},
		"another UID":     {apierrors.NewConflict(corev1.Resource("pods"), "web-0", errors.New("UID")), step.Outdated},
		"budget":          {statusWithCause(http.StatusTooManyRequests, policyv1.DisruptionBudgetCause), step.OverBudget},
		"throttled":       {apierrors.NewTooManyRequests("slow down", 1), step.Unanswered},
		"etcd":            {apierrors.NewInternalError(errors.New("etcdserver: request timed out")), step.Unanswered},
		"namespace":       {statusWithCause(http.StatusForbidden, corev1.NamespaceTerminatingCause), step.NamespaceTerminating},
		"webhook's 403":   {webhookDenial(http.StatusForbidden), step.Denied},
		"webhook's 409":   {webhookDenial(http.StatusConflict), step.Denied},
		"webhook's 429":   {webhookDenial(http.StatusTooManyRequests), step.Denied},
		"webhook's 500":   {webhookDenial(http.StatusInternalServerError), step.Denied},
		"webhook is down": {apierrors.NewInternalError(errors.New(`failed calling webhook "guard": EOF`)), step.Denied},
		"two budgets":     {apierrors.NewInternalError(errors.New("This pod has more than one PodDisruptionBudget")), step.BudgetsOverlap},
	} {
		t.Run(name, func(t *testing.T) {
			runEngineTest(t, plan.Options{}, 1, func(e *engineTest) {
				e.onEviction(func(fakeapi.Request) error { return c.response })
				result := e.engine.perform(e.t.Context(), step.Action{Verb: step.Evict, Pod: cluster.NewPod(e.pods[0])})
				if result.Answer != c.want {
					e.t.Errorf("got answer %d (%s), want %d", result.Answer, result.Message, c.want)
				}
				e.wantEvictions(1)
			})
		})
	}
}

func TestEvictionCarriesTheUIDTheGracePeriodAndTheDryRun(t *testing.T) {
	runEngineTest(t, plan.Options{GracePeriod: new(int64(7))}, 1, func(e *engineTest) {
		e.engine.DryRun = kube.DryRunServer
		e.engine.perform(e.t.Context(), step.Action{Verb: step.Evict, Pod: cluster.NewPod(e.pods[0])})
		request := e.server.Requests("create", "pods/eviction")[0]
		options := request.Object.(*policyv1.Eviction).DeleteOptions
		if *options.Preconditions.UID != e.pods[0].UID || *options.GracePeriodSeconds != 7 || len(options.DryRun) == 0 || !request.DryRun() {
			e.t.Errorf("got options %+v and query %v", options, request.Query)
		}
	})
}
