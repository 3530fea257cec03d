//go:build linux

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// throttle slows what goes to or from the two sites' peer addresses, and so spares their APIs.
const (
	loopbackUp = "ip link set lo up mtu 1500"
	throttle   = `tc qdisc add dev lo root handle 1: htb &&
		tc class add dev lo parent 1: classid 1:1 htb rate 1mbit &&
		tc qdisc add dev lo parent 1:1 pfifo limit 20 &&
		tc filter add dev lo parent 1: protocol ip u32 match ip dst 127.0.0.2/31 flowid 1:1 &&
		tc filter add dev lo parent 1: protocol ip u32 match ip src 127.0.0.2/31 flowid 1:1`
	unthrottle = "tc qdisc del dev lo root"
)

// tally sums up the rows that are due in one second.
type tally struct {
	rows int
	// represented counts each row as 1 ÷ its _sic.
	represented float64
	delay       time.Duration
}

// tallies takes JSON Lines whose window_end is the time at which the row was due.
type tallies struct {
	mu      sync.Mutex
	pending []byte
	seconds map[int64]tally
	latest  int64
}

func (s *tallies) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, p...)
	complete := bytes.LastIndexByte(s.pending, '\n') + 1
	for line := range bytes.Lines(s.pending[:complete]) {
		var r row
		if err := json.Unmarshal(line, &r); err != nil {
			return 0, err
		}
		s.latest = r.End.Unix()
		sum := s.seconds[s.latest]
		s.seconds[s.latest] = tally{sum.rows + 1, sum.represented + 1/r.SIC, max(sum.delay, time.Since(r.End))}
	}
	s.pending = s.pending[complete:]
	return len(p), nil
}

// last returns the mean of the latest whole seconds, with their longest delay.
func (s *tallies) last(seconds int) (mean tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range seconds {
		sum := s.seconds[s.latest-1-int64(i)]
		mean = tally{mean.rows + sum.rows, mean.represented + sum.represented, max(mean.delay, sum.delay)}
	}
	return tally{mean.rows / seconds, mean.represented / float64(seconds), mean.delay}
}

func throttledLink(t *testing.T) {
	ownNetwork := []string{"unshare", "--net"}
	if os.Geteuid() != 0 {
		ownNetwork = append(ownNetwork, "--map-root-user")
	}
	if output, err := exec.Command(ownNetwork[0], append(ownNetwork[1:], "sh", "-c", loopbackUp+" && "+throttle)...).CombinedOutput(); err != nil {
		testenv.Absent(t, fmt.Sprintf("cannot throttle a network namespace with unshare, ip and tc: %v: %s", err, output))
	}
	if !testenv.InOwnProcess(t, ownNetwork...) {
		return
	}
	shell := func(script string) {
		if output, err := exec.Command("sh", "-c", script).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", script, err, output)
		}
	}
	shell(loopbackUp)
	sites := clustertest.New(t)
	a, b := clustertest.AddSite(t, sites, "a", "--listen", "127.0.0.2:0"), clustertest.AddSite(t, sites, "b", "--listen", "127.0.0.3:0")

	// The rows come to about four times what the link will carry.
	const rate, maxLag = 5000, 2 * time.Second
	columns := strings.Fields("c0 c1 c2 c3 c4 c5 c6 c7 c8 c9 c10 c11")
	clustertest.Deploy(t, b, fmt.Sprintf(`CREATE TABLE wide (%s DOUBLE) WITH (connector = 'generator', rate = %d, share = 'all');`, strings.Join(columns, " DOUBLE, "), rate))
	clustertest.Deploy(t, a, fmt.Sprintf(`CREATE QUERY raw AS SELECT _time AS window_end, %s FROM b.wide;`, strings.Join(columns, ", ")))
	results := &tallies{seconds: map[int64]tally{}}
	go func() { _ = a.Tail(t.Context(), "raw", url.Values{}, results) }() // Missing rows fail the test.
	defer func() {
		results.mu.Lock()
		defer results.mu.Unlock()
		t.Logf("by the second: %v", results.seconds)
	}()
	allCome := func() bool { last := results.last(1); return last.rows == rate && last.represented == rate }
	testenv.Eventually(t, "all rows came", allCome)

	// Rows that were queued and not shed would fall further behind each second.
	shell(throttle)
	testenv.Eventually(t, "a part of the rows came on time, with a _sic that accounts for the rest", func() bool {
		last := results.last(4)
		return last.rows < rate/2 && last.delay <= maxLag && math.Abs(last.represented/rate-1) < 0.1
	})
	if q := clustertest.Query(t, a, "raw"); q.SIC == 1 || !strings.Contains(q.Reason, "link") || q.Sources[0].Shed == 0 {
		t.Errorf("%+v", q)
	}

	shell(unthrottle)
	testenv.Eventually(t, "all rows came again", allCome)
}
