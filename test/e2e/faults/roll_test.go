package faults

import "github.com/kubectl-ops/kubectl-ops/test/soak"

// roll reboots a small pool under more faults than the soak's, through each mishap in turn.
func roll(t *trial) {
	scenario := soak.Scenario{
		Seed: t.dice.Uint64(), Workers: 2, Zones: 1, Workloads: []soak.Workload{soak.SingleReplica},
		Bare: t.round%2 == 1, Limit: 1,
		ZeroDowntime: t.round%4 == 2, Maintenance: soak.Reboot, Environment: t.environment(),
	}
	if t.round <= 1 {
		// make test runs these, and each fault costs a roll up to a second.
		scenario.Environment.FaultShare /= 3
	}
	result := soak.Roll(t.Env, scenario.With(inTurn(t,
		soak.Uncordon, soak.Kill, soak.Takeover, soak.SecondDrain, soak.SecondRoll, soak.Hold, soak.Cordon,
		soak.Pause, soak.Silence, soak.Deadline, soak.Interrupt,
	), 0))
	if len(result.Refusals) > 0 {
		t.T.Errorf("the dry run was refused: %v", result.Refusals)
	}
	t.totals.add(func(y *tally) {
		y.addFaults(result.Faults)
		for _, mishap := range result.Mishaps {
			y.mishaps[mishap]++
		}
	})
}
