// Package bench holds the benchmarks behind make bench. Each runs the plugin and
// its peers as whole processes against the sandbox, and prints a table of time,
// requests and peak memory.
//
// BENCH_RUNS repeats each contestant and reports the run of median time.
// BENCH_SMALL shrinks the scenarios, to check that they work.
package bench
