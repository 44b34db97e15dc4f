package plan_test

import (
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubectl/pkg/drain"
	"pgregory.net/rapid"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

type ownerState string

const (
	present    ownerState = "present"
	gone       ownerState = "gone"
	recreated  ownerState = "recreated"
	unreadable ownerState = "unreadable"
)

// podCase is a pod, what has become of its owner, and the flags of a drain.
type podCase struct {
	pod     *corev1.Pod
	owner   ownerState
	options plan.Options
}

func generatePodCase(t *rapid.T) podCase {
	flip := func(label string) bool { return rapid.Bool().Draw(t, label) }
	rarely := func(label string) bool { return rapid.IntRange(0, 7).Draw(t, label) == 7 }
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "pod", UID: "pod", Labels: map[string]string{"app": "web"}}}
	pod.Status.Phase = rapid.SampledFrom([]corev1.PodPhase{corev1.PodRunning, corev1.PodPending, corev1.PodUnknown, corev1.PodSucceeded, corev1.PodFailed}).Draw(t, "phase")
	owner := rapid.SampledFrom([][2]string{
		{"apps/v1", "DaemonSet"}, {"apps/v1", "ReplicaSet"}, {}, {"apps/v1", "StatefulSet"}, {"batch/v1", "Job"}, {"v1", "ReplicationController"},
		{"example.com/v1", "DaemonSet"}, {"example.com/v1", "StatefulSet"}, {"v1", "Node"},
	}).Draw(t, "owner")
	if owner[1] != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: owner[0], Kind: owner[1], Name: "owner", UID: "owner", Controller: new(!rarely("not the controller"))}}
	}
	if (owner[1] == "" || owner[1] == "Node") && flip("mirror") {
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	}
	if flip("emptyDir") {
		emptyDir(pod)
	}
	// kubectl reads the clock itself, so both ages are an hour away from the limit.
	if rapid.IntRange(0, 3).Draw(t, "terminating") == 3 {
		pod.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(-rapid.SampledFrom([]time.Duration{0, 2 * time.Hour}).Draw(t, "age"))))
	}
	options := plan.Options{Force: flip("force"), IgnoreDaemonSets: flip("ignore-daemonsets"), DeleteEmptyDirData: flip("delete-emptydir-data"), DisableEviction: flip("disable-eviction")}
	options.PodSelector = labels.Everything()
	if rarely("pod-selector") {
		options.PodSelector = labels.Set{"app": rapid.SampledFrom([]string{"web", "db"}).Draw(t, "app")}.AsSelector()
	}
	if flip("skip-wait-for-delete-timeout") {
		options.SkipWaitForDelete = time.Hour
	}
	if rarely("self") {
		options.Self.UID = pod.UID
	}
	return podCase{pod, rapid.SampledFrom([]ownerState{present, gone, recreated, unreadable}).Draw(t, "owner's state"), options}
}

func (c podCase) kubectlsAction() report.Action {
	client := fake.NewSimpleClientset(c.pod)
	client.PrependReactor("get", "daemonsets", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, &appsv1.DaemonSet{}, map[ownerState]error{
			gone:       apierrors.NewNotFound(appsv1.Resource("daemonsets"), "owner"),
			unreadable: errors.New("forbidden"),
		}[c.owner]
	})
	helper := drain.Helper{
		Client: client, Force: c.options.Force, IgnoreAllDaemonSets: c.options.IgnoreDaemonSets, DeleteEmptyDirData: c.options.DeleteEmptyDirData,
		PodSelector: c.options.PodSelector.String(), SkipWaitForDeleteTimeoutSeconds: int(c.options.SkipWaitForDelete.Seconds()),
	}
	switch list, refusals := helper.GetPodsForDeletion("a"); {
	case len(refusals) > 0:
		return report.ActionRefuse
	case len(list.Pods()) == 0:
		return report.ActionSkip
	case c.options.DisableEviction:
		return report.ActionDelete
	default:
		return report.ActionEvict
	}
}

func (c podCase) ourVerdict() plan.Verdict {
	snapshot, pod := cluster.NewSnapshot(time.Now()), cluster.NewPod(c.pod)
	if pod.Owner != nil && pod.Owner.Readable() {
		snapshot.Controllers[pod.Owner.Ref] = map[ownerState]cluster.Reading[cluster.Controller]{
			present:    {Object: &cluster.Controller{UID: "owner"}},
			recreated:  {Object: &cluster.Controller{UID: "another"}},
			gone:       {Absent: true},
			unreadable: {Err: errors.New("forbidden")},
		}[c.owner]
	}
	return plan.Classify(snapshot, pod, c.options, snapshot.Taken)
}

// difference names the documented way in which we part from kubectl here, and what we do instead.
func (c podCase) difference(kubectls report.Action) (string, report.Action) {
	pod := cluster.NewPod(c.pod)
	if kubectls == report.ActionSkip && (pod.Owner == nil || pod.Owner.Kind != cluster.KindDaemonSet) || pod.Finished() {
		return "", kubectls
	}
	daemon := pod.Owner != nil && pod.Owner.Kind == cluster.KindDaemonSet
	switch {
	case daemon && !pod.Owner.Is(cluster.KindDaemonSet) && kubectls != report.ActionSkip:
		return "a DaemonSet counts in any API group", map[bool]report.Action{true: report.ActionSkip, false: report.ActionRefuse}[c.options.IgnoreDaemonSets]
	case daemon && c.owner == unreadable && c.options.IgnoreDaemonSets:
		return "an unreadable owner is not an absent one", report.ActionSkip
	case !kubectls.Removes():
		return "", kubectls
	case c.options.Self.UID != "":
		return "we never evict ourselves", report.ActionRefuse
	case pod.Owner != nil && pod.Owner.Readable() && (c.owner == gone || c.owner == recreated) && !pod.Terminating() && !c.options.Force:
		return "an orphan needs --force", report.ActionRefuse
	default:
		return "", kubectls
	}
}

func TestVerdictsMatchKubectl(t *testing.T) {
	generator := rapid.Custom(generatePodCase)
	seen := map[string]bool{}
	for seed := range 3000 {
		c := generator.Example(seed)
		kubectls, ours := c.kubectlsAction(), c.ourVerdict()
		difference, want := c.difference(kubectls)
		seen[difference] = true
		if ours.Action != want || ours.Action.Removes() && !kubectls.Removes() {
			t.Fatalf("seed %d: we %s (%v), kubectl would %s, want %s (%s)\nowner %s, %+v\n%v",
				seed, ours.Action, ours.ActionReason, kubectls, want, difference, c.owner, c.options, c.pod)
		}
	}
	if len(seen) != 5 {
		t.Errorf("the cases should meet all four differences, and agreement; they met %v", seen)
	}
}
