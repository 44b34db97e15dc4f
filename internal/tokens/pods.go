package tokens

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// heldBack returns the targets that must stay for the sake of pods, each with the reason.
func (s *Service) heldBack(ctx context.Context, targets []*target) (map[*target]string, error) {
	held := map[*target]string{}
	uses := map[string]podUse{} // nil where pods may not be listed
	for _, t := range targets {
		if t.token == nil && len(t.pulls) == 0 {
			continue
		}
		use, read := uses[t.Namespace]
		if !read {
			var err error
			if use, err = s.podUse(ctx, t.Namespace); apierrors.IsForbidden(err) {
				use = nil
			} else if err != nil {
				return nil, err
			}
			uses[t.Namespace] = use
		}
		switch pods := use.of(t.Name, t.pulls); {
		case len(pods) > 0:
			held[t] = "it is in use by " + somePods(pods)
		// Only legacy tokens are meant for pods, so the others need no right to see them.
		case use == nil && (t.token == nil || t.token.Type == Legacy):
			held[t] = "pods may be using it, and you may not list them"
		}
	}
	return held, nil
}

// podUse maps the names of a namespace's Secrets to the unfinished pods that use them.
type podUse map[string][]string

func (s *Service) podUse(ctx context.Context, namespace string) (podUse, error) {
	type user struct {
		pod     string
		secrets []string
	}
	listing, err := kube.NewQuery(s.client, s.client.Core.Pods(namespace),
		kube.Selection{Fields: "status.phase!=Succeeded,status.phase!=Failed", PageSize: 500},
		func(pod *corev1.Pod) user { return user{pod.Name, secretsOf(&pod.Spec)} },
	).List(ctx)
	use := podUse{}
	for _, u := range listing.Items {
		for _, secret := range u.secrets {
			use[secret] = append(use[secret], u.pod)
		}
	}
	return use, err
}

// of returns the pods that use a Secret or any of its pull Secrets, sorted.
func (u podUse) of(name string, pulls []pullSecret) []string {
	pods := slices.Clone(u[name])
	for _, pull := range pulls {
		pods = append(pods, u[pull.name]...)
	}
	slices.Sort(pods)
	return slices.Compact(pods)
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

func somePods(pods []string) string {
	const shown = 3
	text := "pod/" + strings.Join(pods[:min(len(pods), shown)], ", pod/")
	if len(pods) > shown {
		text += fmt.Sprintf(" and %d more", len(pods)-shown)
	}
	return text
}
