// Command plan-in-memory plans every node of a generated cluster, with no server. It prints the
// nanoseconds that planning took and the number of findings.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/test/bigcluster"
)

func main() {
	var cluster bigcluster.Cluster
	flag.IntVar(&cluster.Nodes, "nodes", 500, "number of nodes")
	full := flag.Bool("full", false, "leave no room for the larger pods")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the planning to this file")
	flag.Parse()
	if err := run(cluster, *full, *profile); err != nil {
		log.Fatal(err)
	}
}

func run(cluster bigcluster.Cluster, full bool, profile string) error {
	snapshot, err := cluster.Snapshot(full)
	if err != nil {
		return err
	}
	// As in any Go benchmark, the garbage of the set-up is not charged to the run.
	runtime.GC()
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	start := time.Now()
	result := plan.EachAlone(snapshot, slices.Sorted(maps.Keys(snapshot.Nodes)), plan.Options{}).Report(report.Stall)
	fmt.Println(time.Since(start).Nanoseconds(), len(result.Findings))
	return nil
}
