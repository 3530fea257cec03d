// Package faults kills, pauses and cuts off real nodes, and checks that their
// results are those of a run in which nothing happened. Its tests need Linux, and
// give each site a network namespace behind a router that can part any two.
//
// `make faults` runs the long version. A failure prints its seed, which fixes the
// rows and the plan of faults but not the machine's timing:
//
//	go test ./e2e/faults -run Seeded -faults 200 -seed 7
package faults
