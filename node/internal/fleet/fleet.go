// Package fleet has a site's provider start and stop workers as its policy asks.
//
// One voter with a provider is the steward. Another takes over when it no longer
// answers. The catalog holds a ledger of the steward and its workers, which changes
// only by compare-and-set. These rules leave no worker running and forgotten:
//
//   - A worker is in the ledger before its provider is called, and stays there
//     until a call to stop it has succeeded.
//   - A start has a time limit that begins before the worker is in the ledger. A
//     steward that inherits a start waits as long, or for the worker to join, so
//     that its stop cannot overtake the start.
//   - A worker's token is void before its provider is told to stop it.
//
// Workers hold no units, so one that is given back only has to finish its blocks
// and hand over its instances of keyed operators.
// A node with no provider that is not a worker only answers the steward.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/sibling"
	"github.com/weir-stream/weir/node/internal/provider"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/scaling"
	"github.com/weir-stream/weir/storage"
)

const (
	// Patience is how long a worker goes on without its site.
	Patience = patienceRounds * time.Second
	// All times here but the Timeout are counted in rounds, which stand still while the process does.
	patienceRounds = 300
)

// ErrAbandoned is why a worker stops when it has not reached its site for the time of Patience.
var ErrAbandoned = errors.New("this worker has not reached its site for five minutes, and gives up: the site starts another when it needs one")

// Members is who belongs to the site.
type Members interface {
	InviteWorker(ctx context.Context, name string) (token string, err error)
	// DismissWorker voids a worker's token and takes its node out of the site. It may be repeated.
	DismissWorker(ctx context.Context, name string) error
	// Workers returns the ID of each worker's node, or "" if it has not joined.
	Workers() map[string]string
	// Lasting is true of the site's nodes that are not a provider's.
	Lasting(node string) bool
}

// Work is this node's share of the site's queries.
type Work interface {
	Usage() site.Usage
	Rest(resting bool)
}

// Config is what a Fleet works with.
type Config struct {
	Site, Node string
	Catalog    *storage.Catalog
	Members    Members
	Work       Work
	// The Fleet closes Siblings.
	Siblings sibling.Service
	// Abandon is set on a provider's worker. It is called when that should stop, with ErrAbandoned.
	Abandon func(error)
	// Scaling is nil on a node with no provider.
	Scaling *Scaling
	// Round is the time between two looks at the site, by default a second.
	Round  time.Duration
	Tracer trace.Tracer
	Log    *slog.Logger
}

// Scaling is how a node scales its site, when it is the steward.
type Scaling struct {
	Provider provider.Provider
	// NewPolicy is called each time that the node becomes the steward.
	NewPolicy func() scaling.Policy
	Policy    string
	// MinNodes should serve, and SpareNodes rest beside them. MaxNodes bounds all of the site's nodes.
	MinNodes, MaxNodes, SpareNodes int
	// Timeout is how long a worker may take to join, and a call to the provider to return.
	Timeout time.Duration
}

// Fleet is one node's part in scaling its site.
type Fleet struct {
	Config
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	resting atomic.Bool
	// outlook is set while this node is the steward.
	outlook atomic.Pointer[outlook]
}

// Start starts a Fleet.
func Start(config Config) (*Fleet, error) {
	f := &Fleet{Config: config}
	f.Round = cmp.Or(f.Round, time.Second)
	if _, err := readLedger(f.Catalog); err != nil {
		return nil, errors.Join(err, f.Siblings.Close())
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	if f.Abandon != nil {
		f.resting.Store(true)
		f.Work.Rest(true)
		f.running.Go(f.obey)
	}
	if f.Scaling != nil {
		f.running.Go(f.standBy)
	}
	f.running.Go(f.answer)
	return f, nil
}

// Close calls off what the provider is doing, which the next steward makes good. Close the provider afterwards.
func (f *Fleet) Close() {
	f.cancel()
	_ = f.Siblings.Close() // Nothing is written to it.
	f.running.Wait()
}

// obey has a worker rest unless the ledger says that it works, and give up on a site that is gone.
func (f *Fleet) obey() {
	const checkEvery = patienceRounds / 10
	check := time.NewTicker(checkEvery * f.Round)
	defer check.Stop()
	for alone := 0; alone < patienceRounds; {
		changed := f.Catalog.Changed()
		l, _ := readLedger(f.Catalog) // In a ledger that it cannot read, it does not work.
		rest := !slices.ContainsFunc(l.Workers, func(w client.Worker) bool { return w.Node == f.Node && w.State == client.Working })
		if rest != f.resting.Load() {
			f.Work.Rest(rest)
			f.resting.Store(rest)
		}
		select {
		case <-changed:
		case <-check.C:
			// Data flows without a leader, so any voter will do.
			if alone += checkEvery; len(f.askAll(voters(f.Catalog))) > 0 {
				alone = 0
			}
		case <-f.ctx.Done():
			return
		}
	}
	f.Abandon(ErrAbandoned)
}

func voters(catalog *storage.Catalog) (ids []string) {
	for _, node := range catalog.Nodes() {
		if node.Voter {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

// standBy makes this node the steward whenever the site has no other.
func (f *Fleet) standBy() {
	const takeOverAfter = 3
	for missed, watched := 0, ""; ; {
		l, err := readLedger(f.Catalog)
		if l.Steward != watched {
			missed, watched = 0, l.Steward
		}
		switch {
		case err != nil || !slices.Contains(voters(f.Catalog), f.Node):
		case l.Steward == "" || l.Steward == f.Node || missed >= takeOverAfter:
			f.takeOver(l)
			missed = 0
		case f.askAll([]string{l.Steward})[l.Steward].Provides:
			missed = 0
		default:
			missed++
		}
		select {
		case <-time.After(f.Round):
		case <-f.ctx.Done():
			return
		}
	}
}

// takeOver returns once this node is no longer the steward.
func (f *Fleet) takeOver(l ledger) {
	s := f.Scaling
	l.Steward, l.Provider, l.Policy = f.Node, s.Provider.Traits().Name, s.Policy
	l.MinNodes, l.MaxNodes, l.SpareNodes = s.MinNodes, s.MaxNodes, s.SpareNodes
	if err := l.commit(f.ctx, f.Catalog); err != nil {
		f.Log.Debug("cannot take over the site's scaling", "error", err)
		return
	}
	newSteward(f).serve()
}

// Status describes the site's scaling. Its Figures are missing if the steward does not answer.
func (f *Fleet) Status() (client.Scaling, error) {
	l, err := readLedger(f.Catalog)
	status := client.Scaling{
		Provider: l.Provider, Policy: l.Policy, MinNodes: l.MinNodes, MaxNodes: l.MaxNodes, SpareNodes: l.SpareNodes,
		Wanted: l.Wanted, Workers: append([]client.Worker{}, l.Workers...), Events: readEvents(f.Catalog),
	}
	if l.Steward == "" {
		return status, err
	}
	if r := f.askAll([]string{l.Steward})[l.Steward]; r.Provides {
		if status.Node = l.Steward; r.Outlook != nil {
			status.Reason, status.Figures = r.Outlook.Reason, &r.Outlook.Figures
		}
	} else {
		status.Reason = "no voting node with a provider answers, so no worker is started or stopped: start one with --provider " + l.Provider
	}
	return status, err
}

// Recorded returns the counts of nodes and the workers in the catalog. Unlike Status, it asks no other node.
func (f *Fleet) Recorded() client.Scaling {
	l, _ := readLedger(f.Catalog) // Status reports a ledger that cannot be read.
	return client.Scaling{MaxNodes: l.MaxNodes, Wanted: l.Wanted, Workers: l.Workers}
}
