//go:build machines

package machines

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func rollThatRebootsAtOnce(_ *testing.T, r rig) {
	r.wantSafeReboots(append([]string{"--"}, remotely("shutdown -r now")...))
}

func rollThatRebootsAMinuteLater(_ *testing.T, r rig) {
	r.wantSafeReboots(append([]string{"--"}, remotely("shutdown -r +1")...))
}

// The roll cannot tell a machine that is off from a slow reboot. It waits, and says so.
func rollThatPowersOff(t *testing.T, r rig) {
	r.wantSafeReboots(append([]string{"--"}, remotely("poweroff")...), func(roll *harness.Process) {
		// The empty node goes first.
		roll.WaitFor(r.b.name, "waiting for", "not Ready")
		r.await("the machine to be off", r.b.isOff)
		harness.Equal(t, "the next node is cordoned", r.Cordoned(r.a.name), false)
		r.b.powerOn(r.Env)
		r.await("the next machine to be off", func() bool { return r.a.isOff() || !roll.Running() })
		r.a.powerOn(r.Env)
	})
}

// wantSafeReboots rolls both nodes under an app of one replica. Each node must stay cordoned, and the
// other open, until it has a new boot ID, and the app must always have a ready pod.
func (r rig) wantSafeReboots(args []string, meanwhile ...func(*harness.Process)) {
	web := r.place(r.app("web", 1).Template(preStop))
	availability := r.WatchAvailability()
	before := map[string]string{r.a.name: r.bootID(r.a), r.b.name: r.bootID(r.b)}
	history := r.Launch(r.Command("kubectl", "get", "nodes", "--watch", "-o",
		`jsonpath={.metadata.name},{.spec.unschedulable},{.status.nodeInfo.bootID}{"\n"}`)).WaitFor(r.b.name)

	roll := r.start(slices.Concat([]string{"roll", r.a.name, r.b.name}, args)...)
	for _, step := range meanwhile {
		step(roll)
	}
	roll.Wait().WantExit(0)

	cordoned := map[string]bool{}
	for _, line := range history.Kill().Lines(",") {
		fields := strings.Split(line, ",")
		name, isCordoned, bootID := fields[0], fields[1] == "true", fields[2]
		if cordoned[name] && !isCordoned && bootID == before[name] {
			r.T.Errorf("%s was uncordoned before its reboot", name)
		}
		cordoned[name] = isCordoned
		if cordoned[r.a.name] && cordoned[r.b.name] {
			r.T.Error("both nodes were cordoned")
		}
	}
	for _, m := range r.machines() {
		harness.Equal(r.T, m.name+" has rebooted", r.bootID(m) != before[m.name], true)
		harness.Equal(r.T, m.name+" is cordoned", r.Cordoned(m.name), false)
	}
	availability.WantAtLeast(1, web)
}

func rollThatRestartsTheKubelet(t *testing.T, r rig) {
	web := r.place(r.app("web", 1))
	availability := r.WatchAvailability()
	const kubeletPID = "systemctl show --property MainPID kubelet"
	bootID, pid := r.bootID(r.a), r.a.shell(kubeletPID)

	r.start(append([]string{"roll", r.a.name, "--"}, remotely("systemctl restart kubelet")...)...).Wait().WantExit(0)

	harness.Equal(t, "the kubelet was restarted", r.a.shell(kubeletPID) != pid, true)
	harness.Equal(t, "boot ID", r.bootID(r.a), bootID)
	harness.Equal(t, "in service", r.isReady(r.a) && !r.Cordoned(r.a.name), true)
	availability.WantAtLeast(1, web)
}
