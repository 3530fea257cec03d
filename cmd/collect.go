package cmd

import (
	"context"
	"runtime"
	"runtime/metrics"
	"time"
)

// collectOften collects a small heap every few seconds, until ctx ends. A node makes
// so little garbage that Go would take minutes to get round to it, and memory would
// creep up towards twice what is in use.
func collectOften(ctx context.Context) {
	const period, smallHeap = 10 * time.Second, 256 << 20
	samples := []metrics.Sample{{Name: "/gc/cycles/automatic:gc-cycles"}, {Name: "/gc/heap/live:bytes"}}
	for cycles := uint64(0); ; cycles = samples[0].Value.Uint64() {
		select {
		case <-time.After(period):
		case <-ctx.Done():
			return
		}
		if metrics.Read(samples); samples[0].Value.Uint64() == cycles && samples[1].Value.Uint64() < smallHeap {
			runtime.GC()
		}
	}
}
