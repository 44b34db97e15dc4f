package onnode

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// DefaultImage has all that an image needs: sh, base64, chmod and nsenter.
const DefaultImage = "docker.io/library/alpine:3.22"

const (
	namePrefix    = "kubectl-ops-on-node-"
	containerName = "program"
	// longestScript fits, in base64, into the 128 KiB that Linux allows one argument.
	longestScript = 90 << 10
)

// enter is the container's command. Its arguments are a script in base64, or nothing, and the command line.
// The script stays in the container and is run by its descriptor, so nothing is written to the node, whose
// /tmp and /run may be noexec. The node's own sh finds the program, since busybox's nsenter may prefer an
// applet of that name. Each step is an exec, so that signals reach the program.
const enter = `exec 2>&1
echo "$1" | base64 -d >/tmp/script && chmod +x /tmp/script || exit 126
exec 9</tmp/script
shift
exec nsenter -t 1 -m -u -i -n -- /bin/sh -c 'exec "$@"' sh "$@"`

// ReadScript returns the local script that a program's name refers to, or nil if it names one of the node's.
func ReadScript(program string) ([]byte, error) {
	var script []byte
	info, err := os.Stat(program)
	if err == nil && info.Mode().IsRegular() {
		script, err = os.ReadFile(program)
	}
	firstLine, _, _ := bytes.Cut(script, []byte("\n"))
	isScript := bytes.HasPrefix(firstLine, []byte("#!"))
	switch {
	case err != nil && strings.Contains(program, " "):
		return nil, fmt.Errorf("it is run without a shell, so all of %q would be taken for a program's name", program)
	case filepath.Base(program) == program, !isScript && strings.HasPrefix(program, "/"):
		return nil, nil
	case err != nil:
		return nil, err
	case !isScript:
		return nil, fmt.Errorf("%s does not start with #!, and only a script is sent to the node", program)
	case bytes.HasSuffix(firstLine, []byte("\r")):
		return nil, fmt.Errorf("%s has Windows line endings, which the node cannot run", program)
	case len(script) > longestScript:
		return nil, fmt.Errorf("%s is larger than the %d KiB that can be sent to the node", program, longestScript>>10)
	}
	return script, nil
}

func (r Runner) newPod(node string, argv, env []string) (*corev1.Pod, error) {
	script, err := ReadScript(argv[0])
	if err != nil {
		return nil, err
	}
	if script != nil {
		argv = append([]string{"/proc/self/fd/9"}, argv[1:]...)
	}
	container := corev1.Container{
		Name:            containerName,
		Image:           r.Image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		SecurityContext: &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
	}
	// The kubelet would expand $(NAME), and turn $$ into $.
	literal := strings.NewReplacer("$", "$$").Replace
	words := append([]string{"sh", "-c", enter, "sh", base64.StdEncoding.EncodeToString(script)}, argv...)
	container.Command = lists.Map(words, literal)
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: literal(value)})
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			// A node's name may be as long as a pod's.
			Name:   fmt.Sprintf("%s%.8x", namePrefix, sha256.Sum256([]byte(node))),
			Labels: map[string]string{marks.OnNodeLabel: "true"},
		},
		Spec: corev1.PodSpec{
			NodeName:                     node,
			OS:                           &corev1.PodOS{Name: corev1.Linux},
			HostPID:                      true,
			HostNetwork:                  true,
			RestartPolicy:                corev1.RestartPolicyNever,
			Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			Containers:                   []corev1.Container{container},
		},
	}, nil
}

func containerState(pod *corev1.Pod) corev1.ContainerState {
	isOurs := func(status corev1.ContainerStatus) bool { return status.Name == containerName }
	return lists.Find(pod.Status.ContainerStatuses, isOurs).State
}

// outcome says whether the program has ended, and with which code. The error is why it cannot start.
func outcome(pod *corev1.Pod) (code int, ended bool, err error) {
	const killed, terminated = 128 + 9, 128 + 15
	state := containerState(pod)
	exit, waiting := state.Terminated, state.Waiting
	switch {
	case waiting != nil && strings.Contains(waiting.Reason, "Image"):
		const text = "cannot pull the image %s (%s: %s); name another with --on-node-image"
		return 0, false, fmt.Errorf(text, pod.Spec.Containers[0].Image, waiting.Reason, waiting.Message)
	case waiting != nil && strings.HasSuffix(waiting.Reason, "Error"):
		return 0, false, cannotStart(waiting.Reason, waiting.Message)
	case exit == nil && pod.Status.Phase == corev1.PodFailed:
		return 0, false, cannotStart(pod.Status.Reason, pod.Status.Message)
	case exit == nil:
		return 0, pod.Status.Phase == corev1.PodSucceeded, nil
	case exit.Reason == "StartError":
		return 0, false, cannotStart(exit.Reason, exit.Message)
	case exit.Reason != "OOMKilled" && (exit.ExitCode == killed || exit.ExitCode == terminated):
		// A shutdown sends these signals, and the kubelet may live to report them.
		return lostCode, true, nil
	}
	return int(exit.ExitCode), true, nil
}

func cannotStart(reason, message string) error {
	return fmt.Errorf("the pod of --on-node cannot start (%s: %s)", reason, message)
}
