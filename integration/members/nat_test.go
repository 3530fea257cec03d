package members

import (
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/internal/wan"
)

// startOn starts hub, east and west behind these NATs, and a query at east that reads all three.
// They are as far apart as the first three PlanetLab hosts, and lose 1% of packets.
func startOn(t *testing.T, nats [3]wan.NAT) (machines [3]*wan.Machine, nodes []*cluster.Node) {
	trips, err := wan.ReadRoundTrips(testenv.Shared(t, "data"))
	testenv.Must(t, err)
	network := wan.New()
	t.Cleanup(func() { testenv.Must(t, network.Close()) })
	for i, nat := range nats {
		if machines[i], err = network.AddBehind(nat); err != nil {
			testenv.Absent(t, err.Error())
		}
		for j := range i {
			network.Set(machines[i], machines[j], wan.Link{Delay: time.Duration(trips[i][j] / 2 * float64(time.Millisecond)), Loss: 0.01})
		}
	}
	c := clustertest.New(t)
	for i, site := range []string{"hub", "east", "west"} {
		flags := []string{"--listen", "0.0.0.0:7421"}
		if i == 0 {
			flags = append(flags, "--relay")
		}
		n, err := c.AddOn(t.Context(), machines[i], site, flags...)
		testenv.Must(t, err)
		weir(t, n, "deploy", "-e", tickTable)
	}
	weir(t, c.Nodes[1], "deploy", "-e", countTicks)
	return machines, c.Nodes
}

func awaitLink(t *testing.T, n *cluster.Node, site, kind string) {
	t.Helper()
	testenv.Eventually(t, n.Site+" has a "+kind+" link to "+site, func() bool { return siteAt(t, n, site).Link == kind })
}

// move gives a machine a new address, and waits until east counts all rows again.
func move(t *testing.T, m *wan.Machine, east *cluster.Node) {
	t.Helper()
	testenv.Must(t, m.Move())
	// No row of a later window can have come by an old connection.
	moved := time.Now().Add(time.Second)
	awaitWindow(t, east, func(w window) bool { return w.End.After(moved) && w.N == 300 && w.SIC == 1 })
}

func TestSitesThatTakeNoConnectionMeetThroughARelay(t *testing.T) {
	t.Parallel()
	machines, nodes := startOn(t, [3]wan.NAT{wan.Open, wan.Symmetric, wan.Symmetric})
	east := nodes[1]
	awaitLink(t, east, "hub", "direct")
	awaitLink(t, east, "west", "relayed")
	awaitWhole(t, east, 3)
	move(t, machines[2], east)
	awaitLink(t, east, "west", "relayed")
}

func TestAPunchedHoleOutlivesTheRelay(t *testing.T) {
	t.Parallel()
	_, nodes := startOn(t, [3]wan.NAT{wan.Open, wan.Cone, wan.Cone})
	east := nodes[1]
	awaitLink(t, east, "west", "direct")
	nodes[0].Kill()
	gone := time.Now().Add(time.Second)
	awaitWindow(t, east, func(w window) bool { return w.End.After(gone) && w.N == 200 })
}

// East can link to west only by dialling it, and so must hear of its new address from the hub.
func TestAMovedSiteIsFoundAgain(t *testing.T) {
	t.Parallel()
	machines, nodes := startOn(t, [3]wan.NAT{wan.Open, wan.Symmetric, wan.Open})
	east := nodes[1]
	awaitWhole(t, east, 3)
	move(t, machines[2], east)
	awaitLink(t, east, "west", "direct")
	if got := siteAt(t, east, "west").Nodes[0].Address; got != machines[2].Address+":7421" {
		t.Errorf("east has west at %s", got)
	}
}
