package operators

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

const liveTable = "CREATE TABLE cpu (host VARCHAR, busy DOUBLE, ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (connector = 'http');"

// patient keeps event time still while a node is down, however long that takes.
func patient(name, operator string, parallelism int) string {
	return fmt.Sprintf("CREATE OR REPLACE QUERY %s WITH (wait = '1h', parallelism = %d) AS SELECT * FROM %s(cpu PARTITION BY host);", name, parallelism, operator)
}

func post(t *testing.T, n *cluster.Node, rows []reading) {
	t.Helper()
	var body []byte
	for _, r := range rows {
		line, err := json.Marshal(r)
		testenv.Must(t, err)
		body = append(append(body, line...), '\n')
	}
	testenv.Eventually(t, "the rows are taken", func() bool {
		_, err := n.Post(t.Context(), "cpu", fmt.Sprint(rows[0].TS.UnixMilli()), body)
		return err == nil
	})
}

func running(q client.Query) bool { return q.State == "running" && q.Reason == "" }

func TestCrashesAndRescalingChangeNoResult(t *testing.T) {
	t.Parallel()
	const part = 3000
	c, rows, sent := userCluster(t), readings(7*part), 0
	through := clustertest.AddSite(t, c, "oslo", "--cpu", "1")
	for range 2 {
		_, err := c.AddNode(t.Context(), through, "--cpu", "1")
		testenv.Must(t, err)
	}
	send := func() {
		post(t, through, rows[sent:sent+part])
		sent += part
	}
	check := func() {
		t.Helper()
		// The last reading waits for a later one.
		expectResults(t, through, "hot", true, streaksOf(rows[:sent-1]))
		expectResults(t, through, "runs", true, burstsOf(rows[:sent]))
	}
	rescale := func(parallelism int) {
		t.Helper()
		clustertest.Deploy(t, through, liveTable+patient("hot", "streaks", parallelism)+patient("runs", "bursts", parallelism))
		for _, name := range []string{"hot", "runs"} {
			awaitQuery(t, through, name, "is spread", func(q client.Query) bool {
				if !running(q) || len(q.Operators) != 1 || q.Operators[0].Moving {
					return false
				}
				nodes := map[string]bool{}
				for _, instance := range q.Operators[0].Instances {
					nodes[instance.Node] = true
				}
				return len(nodes) == parallelism
			})
		}
	}
	// crash kills the home of a query while rows are under way, and brings it back once another has taken over.
	crash := func(name string) {
		t.Helper()
		home := awaitQuery(t, through, name, "has a copy", func(q client.Query) bool { return q.Backup != "" }).Node
		i := slices.IndexFunc(c.Nodes, func(n *cluster.Node) bool {
			self, err := n.Self(t.Context())
			return err == nil && self.ID == home
		})
		through = c.Nodes[(i+1)%len(c.Nodes)]
		send()
		c.Nodes[i].Kill()
		send()
		check()
		testenv.Must(t, c.Nodes[i].Start(t.Context()))
	}
	rescale(1)
	send()
	check()
	crash("runs")
	send()
	rescale(3)
	crash("hot")
	rescale(1)
	send()
	check()
}

func TestAnotherBuildLeavesTheStateAlone(t *testing.T) {
	t.Parallel()
	c, rows := userCluster(t), readings(2000)
	n := clustertest.AddSite(t, c, "oslo")
	clustertest.Deploy(t, n, liveTable+patient("runs", "bursts", 1))
	awaitQuery(t, n, "runs", "runs", running)
	post(t, n, rows[:1000])
	expectResults(t, n, "runs", true, burstsOf(rows[:1000]))
	restart := func(build string) {
		n.Kill()
		c.Env = []string{"BUILD=" + build}
		testenv.Must(t, n.Start(t.Context()))
	}
	restart("plain")
	wantWords(t, awaitQuery(t, n, "runs", "fails", failed).Reason, `no operator "bursts"`)
	restart("next")
	wantWords(t, awaitQuery(t, n, "runs", "fails", failed).Reason, "operator bursts has another version", "version 4 of {Readings int; Ends time}")
	restart("")
	post(t, n, rows[1000:])
	expectResults(t, n, "runs", true, burstsOf(rows))
}

func TestAPanicFailsOnlyItsOwnQuery(t *testing.T) {
	t.Parallel()
	n, rows := clustertest.AddSite(t, userCluster(t), "oslo"), readings(2000)
	clustertest.Deploy(t, n, liveTable+patient("hot", "streaks", 1)+patient("whole", "fragile", 1)+patient("split", "fragile", 2)+
		"CREATE QUERY beside AS SELECT * FROM brittle(cpu)")
	for _, name := range []string{"hot", "whole", "beside"} {
		awaitQuery(t, n, name, "runs", running)
	}
	awaitQuery(t, n, "split", "is split", func(q client.Query) bool { return len(q.Operators) == 1 && len(q.Operators[0].Instances) > 1 })
	post(t, n, rows[:1000])
	for name, where := range map[string]string{
		"whole":  fmt.Sprintf("the operator fragile failed on the key %q at 2001-09-09T01:46:40Z", rows[0].Host),
		"split":  `the operator fragile failed on the key "n`,
		"beside": "the operator brittle failed",
	} {
		wantWords(t, awaitQuery(t, n, name, "fails", failed).Reason, where, "index out of range", "main.pick (", "more.go:")
	}
	post(t, n, rows[1000:])
	expectResults(t, n, "hot", true, streaksOf(rows[:len(rows)-1]))
}

func TestAnOverloadedOperatorGivesWholeKeysWithWeights(t *testing.T) {
	t.Parallel()
	const keys, each, wanted = 2000, 20, 3
	n := clustertest.AddSite(t, userCluster(t), "oslo", "--cpu", "0.25")
	clustertest.Deploy(t, n, fmt.Sprintf(`CREATE TABLE load (id BIGINT) WITH (connector = 'generator', rate = %d, 'fields.id' = 'sequence(0, 1)');
		CREATE QUERY q AS SELECT MIN(value) AS least, MAX(value) AS most, COUNT(*) AS estimate, COUNT_KEPT(*) AS kept
		FROM slow_count(load PARTITION BY MOD(id, %d)) GROUP BY window_start, window_end`, keys*each, keys))
	type window struct {
		Least, Most    int
		Estimate, Kept float64
		SIC            float64  `json:"_sic"`
		Missing        []string `json:"_missing"`
	}
	var shed []window
	results(t, n, "q", func(all []window) bool {
		// The first window began before the table did.
		if n := len(all); n > 1 && all[n-1].Missing == nil && all[n-1].Kept >= 30 && all[n-1].Kept < keys/2 {
			shed = append(shed, all[n-1])
		}
		return len(shed) == wanted
	})
	for _, w := range shed {
		if w.Least != each || w.Most != each || w.SIC >= 1 || math.Abs(w.Estimate-keys) > 6*keys/math.Sqrt(w.Kept) {
			t.Errorf("a window of %d keys with %d rows each gives %+v", keys, each, w)
		}
	}
	t.Logf("%+v", shed)
}
