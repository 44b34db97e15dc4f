// Package onnode runs a program as root on a node, through a privileged pod.
package onnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

const (
	// lostCode is what ssh returns when its connection drops, or a signal ends the remote program.
	lostCode      = 255
	renewInterval = 10 * time.Second
	// logTimeout bounds one read of the log, which hangs while the machine is down.
	logTimeout = 7 * time.Second
)

var errNotReady = errors.New("the node is not Ready, so it cannot run the pod of --on-node")

// Runner runs programs in pods of one namespace and image.
type Runner struct {
	Client           *kube.Client
	Namespace, Image string
}

func (r Runner) pods() coreclient.PodInterface { return r.Client.Core.Pods(r.Namespace) }

// Run runs a program on the node to its end, and returns its exit code, or 255 if its pod was lost.
// The pod is deleted when Run returns, which ends the program if ctx has ended first.
func (r Runner) Run(ctx context.Context, node string, argv, env []string, output io.Writer) (int, error) {
	pod, err := r.newPod(node, argv, env)
	if err != nil {
		return 0, err
	}
	machine, err := kube.Call(ctx, r.Client, r.Client.Core.Nodes().Get, node)
	if err != nil {
		return 0, err
	}
	if !cluster.NewNode(machine).Ready() {
		return 0, errNotReady
	}
	release, err := r.own(ctx, pod)
	defer release()
	if err != nil {
		return 0, err
	}
	if pod, err = r.create(ctx, pod, output); err != nil {
		return 0, err
	}
	return r.follow(ctx, pod, output)
}

// own gives the pod an owner that the cluster deletes unless we keep it alive, so that the pod goes even if
// we are killed. That is a Job with no pods of its own, whose deadline we move until release is called.
// A Job that made the pod itself would hide why admission refused it, and might make a second one.
func (r Runner) own(ctx context.Context, pod *corev1.Pod) (release func(), err error) {
	jobs := r.Client.Batch.Jobs(r.Namespace)
	started := time.Now()
	deadline := func() int64 { return int64((time.Since(started) + kube.MaxOutage).Seconds()) }
	name := namePrefix + rand.String(10)
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pod.Labels},
		Spec: batchv1.JobSpec{
			Parallelism:             new(int32(0)),
			ActiveDeadlineSeconds:   new(deadline()),
			TTLSecondsAfterFinished: new(int32(0)),
			Template:                corev1.PodTemplateSpec{Spec: pod.Spec},
		},
	}
	renewing, stop := context.WithCancel(ctx)
	renew := func() (*batchv1.Job, error) {
		patch := fmt.Appendf(nil, `{"spec":{"activeDeadlineSeconds":%d}}`, deadline())
		return jobs.Patch(renewing, name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	release = func() {
		stop()
		r.delete(ctx, jobs.Delete, name,
			metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	}
	created, err := kube.Fetch(ctx, r.Client, func() (*batchv1.Job, error) {
		created, err := jobs.Create(ctx, job, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return renew()
		}
		return created, err
	})
	if err != nil {
		return release, err
	}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: name, UID: created.UID}}
	go func() {
		for kube.Sleep(renewing, renewInterval) == nil {
			// The next round makes up for a failure.
			_, _ = kube.Fetch(renewing, r.Client, renew)
		}
	}()
	return release, nil
}

// create waits for its turn: a node has one pod name, so that a roll that is resumed does not start its
// program beside the one that it left running.
func (r Runner) create(ctx context.Context, pod *corev1.Pod, output io.Writer) (*corev1.Pod, error) {
	for told := false; ; {
		current, err := kube.Fetch(ctx, r.Client, func() (*corev1.Pod, error) {
			created, err := r.pods().Create(ctx, pod, metav1.CreateOptions{})
			if apierrors.IsAlreadyExists(err) {
				return r.pods().Get(ctx, pod.Name, metav1.GetOptions{})
			}
			return created, err
		})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, err
		case slices.Contains(current.OwnerReferences, pod.OwnerReferences[0]):
			return current, nil
		case cluster.NewPod(current).Finished():
			r.deletePod(ctx, current)
		case !told:
			fmt.Fprintf(output, "waiting for pod %s/%s of an earlier roll to end\n", r.Namespace, pod.Name)
			told = true
		}
		if err := kube.Sleep(ctx, kube.PollInterval); err != nil {
			return nil, err
		}
	}
}

// follow polls, since a log stream breaks whenever the program restarts the kubelet or the runtime.
// It sets no limit on Pending: a pod that reboots its node at once is never reported as started.
func (r Runner) follow(ctx context.Context, pod *corev1.Pod, output io.Writer) (int, error) {
	defer func() { r.deletePod(ctx, pod) }()
	var printed time.Time
	for {
		if err := kube.Sleep(ctx, kube.PollInterval); err != nil {
			return 0, err
		}
		current, err := kube.Call(ctx, r.Client, r.pods().Get, pod.Name)
		switch {
		case apierrors.IsNotFound(err) || err == nil && current.UID != pod.UID:
			fmt.Fprintf(output, "pod %s/%s was deleted before its program was seen to end\n", r.Namespace, pod.Name)
			return lostCode, nil
		case ctx.Err() == nil && r.Client.Transient(err):
			// The program may be rebooting the API server's node.
			continue
		case err != nil:
			return 0, err
		}
		pod = current
		code, ended, err := outcome(pod)
		if err != nil {
			return 0, err
		}
		if ended || pod.Status.Phase != corev1.PodPending {
			if err := r.printLog(ctx, pod, &printed, output); err != nil && ended {
				fmt.Fprintf(output, "the rest of the output could not be read: %v\n", err)
			}
		}
		if ended {
			return code, nil
		}
	}
}

// printLog prints the lines that are newer than the last one printed, and moves that time on.
func (r Runner) printLog(ctx context.Context, pod *corev1.Pod, printed *time.Time, output io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	since := *printed
	options := &corev1.PodLogOptions{Container: containerName, Timestamps: true}
	if !since.IsZero() {
		options.SinceTime = &metav1.Time{Time: since}
	}
	result := r.pods().GetLogs(pod.Name, options).Do(ctx)
	log, _ := result.Raw()
	for line := range strings.Lines(string(log)) {
		stamp, text, _ := strings.Cut(line, " ")
		if written, err := time.Parse(time.RFC3339Nano, stamp); err == nil && written.After(since) {
			fmt.Fprint(output, text)
			*printed = written
		}
	}
	return result.Error()
}

func (r Runner) deletePod(ctx context.Context, pod *corev1.Pod) {
	options := *metav1.NewPreconditionDeleteOptions(string(pod.UID))
	if containerState(pod).Terminated != nil {
		// Nothing is left to stop, and the kubelet may be on its way down.
		options.GracePeriodSeconds = new(int64(0))
	}
	r.delete(ctx, r.pods().Delete, pod.Name, options)
}

type deleter func(context.Context, string, metav1.DeleteOptions) error

func (r Runner) delete(ctx context.Context, remove deleter, name string, options metav1.DeleteOptions) {
	ctx, cancel := kube.WithGrace(ctx, kube.UndoTime/3)
	defer cancel()
	// What we fail to delete goes at the Job's deadline.
	_ = r.Client.Retry(ctx, func() error { return remove(ctx, name, options) })
}
