package experiments

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/experiments/internal/overload"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/wan"
)

const natLoss = 0.01

// runNAT is the three-site experiment on a harsh network. Sites a and c take no
// connection and cannot punch holes, so their 35 common queries go through b.
func runNAT(ctx context.Context, o Options) (err error) {
	if o.Traces == "" {
		return errors.New("experiment nat needs the PlanetLab round trips: give --traces the folder that has latency/")
	}
	trips, err := wan.ReadRoundTrips(o.Traces)
	if err != nil {
		return err
	}
	network := wan.New()
	defer func() { err = errors.Join(err, network.Close()) }()
	var machines [3]*wan.Machine
	for i, nat := range []wan.NAT{wan.Symmetric, wan.Open, wan.Symmetric} {
		if machines[i], err = network.AddBehind(nat); err != nil {
			return fmt.Errorf("experiment nat needs Linux and root: %w", err)
		}
	}
	random := rand.New(rand.NewPCG(o.Seed, 0))
	hosts := [3]int{random.IntN(len(trips)), random.IntN(len(trips)), random.IntN(len(trips))}
	var set []string
	for _, pair := range [][2]int{{0, 1}, {1, 2}, {0, 2}} {
		ms := trips[hosts[pair[0]]][hosts[pair[1]]]
		network.Set(machines[pair[0]], machines[pair[1]], wan.Link{Delay: time.Duration(ms / 2 * float64(time.Millisecond)), Loss: natLoss})
		set = append(set, fmt.Sprintf("%.0f ms between %c and %c", ms, 'a'+pair[0], 'a'+pair[1]))
	}
	described := fmt.Sprintf("Each site ran in a network namespace, with %g%% of packets lost each way, and round trips from the PlanetLab measurements of Zhu, Liu, Niu, Li and Zhao: %s. "+
		"Sites a and c were behind symmetric NATs, and b relayed.", 100*natLoss, strings.Join(set, ", "))
	return runThreeSites(ctx, o, "nat", described, func() (*overload.Federation, error) { return startBehindNAT(ctx, machines) })
}

func startBehindNAT(ctx context.Context, machines [3]*wan.Machine) (*overload.Federation, error) {
	c, err := cluster.OfThisProgram()
	if err != nil {
		return nil, err
	}
	// The site that can be reached comes first, and invites the others.
	for _, i := range []int{1, 0, 2} {
		flags := []string{cpuFlag(overload.Budget), "--shedder", "random", "--relay=" + strconv.FormatBool(i == 1)}
		if _, err := c.AddOn(ctx, machines[i], string(rune('a'+i)), flags...); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	c.Nodes[0], c.Nodes[1] = c.Nodes[1], c.Nodes[0]
	return overload.On(c, planetLabQueries), nil
}

// linkSummary is a link as site a saw it at the end.
type linkSummary struct {
	Site        string  `json:"site"`
	Link        string  `json:"link"`
	RoundTripMS float64 `json:"round_trip_ms"`
}

func (p *planetLab) links(ctx context.Context) (links []linkSummary, err error) {
	sites, err := p.Nodes[0].Sites(ctx)
	for _, s := range sites {
		if s.Name != p.Nodes[0].Site {
			links = append(links, linkSummary{s.Name, s.Link, s.RoundTripMS})
		}
	}
	return links, err
}
