package wan

import (
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/internal/wan"
)

func TestSitesMeasureNoLessThanTheDelayOfTheirLink(t *testing.T) {
	network := wan.New()
	t.Cleanup(func() { testenv.Must(t, network.Close()) })
	c := clustertest.New(t)
	var machines [2]*wan.Machine
	for i := range machines {
		var err error
		if machines[i], err = network.Add(); err != nil {
			testenv.Absent(t, err.Error())
		}
	}
	network.Set(machines[0], machines[1], wan.Link{Delay: 30 * time.Millisecond, Bandwidth: 1e6})
	for i, site := range []string{"oslo", "lima"} {
		_, err := c.AddOn(t.Context(), machines[i], site)
		testenv.Must(t, err)
	}
	var roundTrip float64
	testenv.Eventually(t, "oslo has measured its link", func() bool {
		sites, err := c.Nodes[0].Sites(t.Context())
		testenv.Must(t, err)
		roundTrip = sites[0].RoundTripMS
		return roundTrip > 0
	})
	if roundTrip < 60 {
		t.Errorf("the round trip is %g ms", roundTrip)
	}
}
