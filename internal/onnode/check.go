package onnode

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

const (
	// trialTimeout outlasts the pod that a killed roll may have left, and then the pull of a small image.
	trialTimeout = 2*kube.MaxOutage + time.Minute
	// PodsAtOnce is how many nodes are tried, or asked, side by side.
	PodsAtOnce = 100
)

// Check finds out, without creating anything, whether we may run pods and the namespace admits them.
func (r Runner) Check(ctx context.Context, node string) error {
	var missing []string
	for _, needed := range []authorizationv1.ResourceAttributes{
		{Verb: "create", Resource: "pods"},
		{Verb: "get", Resource: "pods"},
		{Verb: "delete", Resource: "pods"},
		{Verb: "get", Resource: "pods", Subresource: "log"},
		{Verb: "create", Resource: "jobs", Group: "batch"},
		{Verb: "patch", Resource: "jobs", Group: "batch"},
		{Verb: "delete", Resource: "jobs", Group: "batch"},
	} {
		needed.Namespace = r.Namespace
		if r.Client.Denies(ctx, needed) {
			missing = append(missing, needed.Verb+" "+path.Join(needed.Resource, needed.Subresource))
		}
	}
	if len(missing) > 0 {
		const text = "--on-node needs the right to %s in namespace %s; deploy/rbac/roll-on-node.yaml has a role"
		return fmt.Errorf(text, strings.Join(missing, ", "), r.Namespace)
	}
	pod, err := r.newPod(node, []string{"true"}, nil)
	if err != nil {
		return err
	}
	err = r.Client.Retry(ctx, func() error {
		_, err := r.Client.Core.Pods(r.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: kube.DryRunServer.Options()})
		return err
	})
	if _, refused := kube.StatusCode(err); !refused {
		return err
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	const text = "namespace %s refuses the privileged pod of --on-node; choose another with --lease NAMESPACE/NAME: %w"
	return fmt.Errorf(text, r.Namespace, err)
}

// Try looks for the program on each node that is Ready. That also pulls the image, and shows that an
// exit code will be the program's own: nsenter fails with 1, which --if would take for an answer.
func (r Runner) Try(ctx context.Context, nodes []string, program string) error {
	if script, _ := ReadScript(program); script != nil {
		program = "sh"
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(PodsAtOnce)
	for _, node := range nodes {
		group.Go(func() error {
			if err := r.try(ctx, node, program); err != nil && !errors.Is(err, errNotReady) {
				return fmt.Errorf("node %s: %w", node, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (r Runner) try(ctx context.Context, node, program string) error {
	late := fmt.Errorf("the pod of --on-node has not run in %s; see kubectl get events -n %s", trialTimeout, r.Namespace)
	ctx, cancel := context.WithTimeoutCause(ctx, trialTimeout, late)
	defer cancel()
	var output strings.Builder
	code, err := r.Run(ctx, node, []string{"sh", "-c", `command -v "$0" || exit 3`, program}, nil, &output)
	switch {
	case err != nil || code == 0:
		return err
	case code == 3:
		return fmt.Errorf("it has no program %s, and that names no local script with #! on its first line", program)
	}
	const text = "--on-node needs sh, base64 and nsenter in the image %s, and /bin/sh on the node: exit %d: %s"
	return fmt.Errorf(text, r.Image, code, strings.TrimSpace(output.String()))
}
