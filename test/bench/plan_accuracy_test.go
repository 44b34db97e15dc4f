package bench

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/soak"
	"github.com/kubectl-ops/kubectl-ops/test/trial"
)

// BenchmarkPlanAccuracy runs the seeds in PLAN_SEEDS, such as "7 31", or else the first 200.
func BenchmarkPlanAccuracy(b *testing.B) {
	// Each plan reads the nodes and pods of all earlier clusters in its sandbox.
	const perSandbox, atOnce = 50, 14
	results := map[uint64]trial.Result{}
	all := soak.Seeds(b, "PLAN_SEEDS", fmt.Sprint("0-", size(200, 8)-1))
	for seeds := range slices.Chunk(all, perSandbox) {
		b.Run(fmt.Sprint("from seed ", seeds[0]), func(b *testing.B) {
			e := harness.Private(b, sandbox.Options{})
			var lock sync.Mutex
			var trials sync.WaitGroup
			slots := make(chan struct{}, atOnce)
			for _, seed := range seeds {
				slots <- struct{}{}
				trials.Go(func() {
					defer func() { <-slots }()
					result := trial.Run(e.Beside(), seed)
					lock.Lock()
					defer lock.Unlock()
					if results[seed] = result; result.Details != "" {
						fmt.Printf("\nSeed %d: %s\n%s\n", seed, result.Verdict, result.Details)
					}
				})
			}
			trials.Wait()
		})
	}

	table := printers.Table{Headers: []string{"OUTCOME", "CLUSTERS", "SEEDS", "CLUSTERS WITH EACH FINDING"}}
	for _, verdict := range trial.Verdicts() {
		table.Rows = append(table.Rows, accuracyRow(verdict, results))
	}
	fmt.Printf("\nPlan: %d generated clusters, each planned and then drained\n", len(results))
	if err := table.Print(os.Stdout, false); err != nil {
		b.Fatal(err)
	}
	fmt.Println()
}

func accuracyRow(verdict trial.Verdict, results map[uint64]trial.Result) []string {
	const seedsShown = 8
	var seeds, named []string
	clustersWith := map[string]int{}
	for _, seed := range sets.List(sets.KeySet(results)) {
		if results[seed].Verdict != verdict {
			continue
		}
		seeds = append(seeds, fmt.Sprint(seed))
		reasons := sets.New[string]()
		for _, finding := range results[seed].Findings {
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
