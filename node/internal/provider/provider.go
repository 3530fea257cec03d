// Package provider starts and stops the machines, or processes, of a site's workers.
//
// A provider only carries out orders. What should run is in the site's catalog,
// so Stop may come on another node than Start did, more than once, or for a
// worker that was never started. Calls for different workers may be concurrent.
// No error holds a token.
package provider

import (
	"context"
	"time"
)

// The variables in which a worker, or the command that starts it, finds its orders.
const (
	JoinVariable   = "WEIR_JOIN"
	nameVariable   = "WEIR_WORKER"
	cpuVariable    = "WEIR_CPU"
	memoryVariable = "WEIR_MEMORY"
)

// Worker is a node that a site has asked for.
type Worker struct {
	// Name is never used again in its site.
	Name string
	// Slot is the lowest number, from 0, that no other worker had when this one was asked for.
	Slot int
}

// Provider is a source of workers.
type Provider interface {
	// Start has a node join with token, and need not wait for that. Even if it fails, Stop follows.
	Start(ctx context.Context, w Worker, token string) error
	// Stop ends a worker and frees all that it had.
	Stop(ctx context.Context, w Worker) error
	// Ended says why a worker that does not answer will never do so, if that is known. It does not block.
	Ended(w Worker) error
	Traits() Traits
	// Close ends the workers that cannot outlive this node. No call may be under way.
	Close()
}

// Traits is what a site must know of its provider.
type Traits struct {
	Name string
	// Boot is a guess at how long a worker takes to join.
	Boot time.Duration
	// Grace is how long a worker may be silent before it is replaced.
	Grace time.Duration
	// Ordered says that a slot is freed only once all higher ones are.
	Ordered bool
}

// Size is what each worker may use: CPU in cores, and Memory in bytes.
type Size struct {
	CPU    float64
	Memory int64
}
