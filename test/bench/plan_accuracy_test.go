package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/trial"
)

func BenchmarkPlanAccuracy(b *testing.B) {
	const atOnce = 8
	e := harness.Private(b, sandbox.Options{})
	results := make([]trial.Result, size(100, 8))
	var workers sync.WaitGroup
	for worker := range atOnce {
		workers.Go(func() {
			for seed := worker; seed < len(results); seed += atOnce {
				results[seed] = trial.Run(e.Beside(), uint64(seed))
			}
		})
	}
	workers.Wait()

	table := printers.Table{Headers: []string{"OUTCOME", "CLUSTERS", "SEEDS", "STALLS NAMED BY THE PLAN"}}
	for _, verdict := range []trial.Verdict{trial.Drained, trial.StallForeseen, trial.FalseAlarm, trial.OrderDependent, trial.MissedStall} {
		table.Rows = append(table.Rows, accuracyRow(verdict, results))
	}
	fmt.Printf("\nPlan: %d generated clusters, each planned and then drained\n", len(results))
	e.Check(table.Print(os.Stdout, false))
	fmt.Println()
}

func accuracyRow(verdict trial.Verdict, results []trial.Result) []string {
	const seedsShown = 8
	var seeds, named []string
	clustersWith := map[string]int{}
	for seed, result := range results {
		if result.Verdict != verdict {
			continue
		}
		seeds = append(seeds, strconv.Itoa(seed))
		reasons := sets.New[string]()
		for _, finding := range result.Stalls {
			reasons.Insert(finding.Reason)
		}
		for reason := range reasons {
			clustersWith[reason]++
		}
	}
	for _, reason := range sets.List(sets.KeySet(clustersWith)) {
		named = append(named, fmt.Sprintf("%d %s", clustersWith[reason], reason))
	}
	count := len(seeds)
	if count > seedsShown {
		seeds = append(seeds[:seedsShown], "...")
	}
	return []string{string(verdict), strconv.Itoa(count), strings.Join(seeds, " "), strings.Join(named, ", ")}
}
