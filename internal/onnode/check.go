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
	need := func(right authorizationv1.ResourceAttributes, verbs ...string) {
		right.Namespace = r.Namespace
		for _, verb := range verbs {
			right.Verb = verb
			if r.Client.Denies(ctx, right) {
				missing = append(missing, verb+" "+path.Join(right.Resource, right.Subresource))
			}
		}
	}
	need(authorizationv1.ResourceAttributes{Resource: "pods"}, "create", "get", "delete")
	need(authorizationv1.ResourceAttributes{Resource: "pods", Subresource: "log"}, "get")
	need(authorizationv1.ResourceAttributes{Resource: "jobs", Group: "batch"}, "create", "patch", "delete")
	if len(missing) > 0 {
		return fmt.Errorf("--on-node needs the right to %s in namespace %s; deploy/rbac/roll-on-node.yaml has a role",
			strings.Join(missing, ", "), r.Namespace)
	}
	pod, err := r.newPod(node, []string{"true"}, nil)
	if err != nil {
		return err
	}
	err = r.Client.Retry(ctx, func() error {
		_, err := r.pods().Create(ctx, pod, metav1.CreateOptions{DryRun: kube.DryRunServer.Options()})
		return err
	})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	if _, refused := kube.StatusCode(err); !refused {
		return err
	}
	return fmt.Errorf("namespace %s refuses the privileged pod of --on-node; "+
		"choose another with --lease NAMESPACE/NAME: %w", r.Namespace, err)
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
	late := fmt.Errorf("the pod of --on-node has not run in %s; see kubectl get events -n %s",
		trialTimeout, r.Namespace)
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
	return fmt.Errorf("--on-node needs sh, base64 and nsenter in the image %s, and /bin/sh on the node: exit %d: %s",
		r.Image, code, strings.TrimSpace(output.String()))
}
