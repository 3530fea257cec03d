package experiments

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-stream/weir/experiments/internal/traces"
	"github.com/weir-stream/weir/internal/cluster"
)

// hosts returns the readings of n hosts, from the traces if there are any.
func (o Options) hosts(n int) ([]traces.Host, error) {
	if o.Traces == "" {
		o.logf("no --traces folder was given, so this runs on generated data")
		return traces.GeneratedHosts(n, o.Seed), nil
	}
	return traces.Hosts(o.Traces, n, o.Seed)
}

// hostData says where the hosts' readings come from.
func (o Options) hostData() string {
	if o.Traces == "" {
		return "Generated traces of CPU and memory."
	}
	return traces.Credit
}

// writeReadings gives a node the file that readingsTable replays.
func writeReadings(n *cluster.Node, hosts []traces.Host) error {
	var text strings.Builder
	text.WriteString("host,busy,free_mb\n")
	for step := range traces.Steps {
		for _, host := range hosts {
			fmt.Fprintf(&text, "%s,%g,%g\n", host.Name, host.Busy[step], host.FreeMB[step])
		}
	}
	return os.WriteFile(filepath.Join(n.Files, "readings.csv"), []byte(text.String()), 0o600)
}

// readingsTable declares a table that replays its file at a rate, or a schedule of rates.
func readingsTable(name, rate string) string {
	return fmt.Sprintf(`CREATE OR REPLACE TABLE %s (host VARCHAR, busy DOUBLE, free_mb DOUBLE)
		WITH (connector = 'file', path = 'readings.csv', rate = '%s', loop = 'true', share = 'all');`, name, rate)
}

// readingColumns are those that a queryKind may use.
const readingColumns = "host, busy, free_mb, _time"

// queryKind is one of the queries of the THEMIS evaluation.
type queryKind struct {
	name string
	// spans says that it reads several sources.
	spans         bool
	selects, rest string
}

func queryKinds() []queryKind {
	const byWindow = "GROUP BY window_start, window_end"
	return []queryKind{
		{"AVG", false, "AVG(busy) AS answer", byWindow},
		{"MAX", false, "MAX(busy) AS answer", byWindow},
		{"COUNT", false, "COUNT(*) FILTER (WHERE busy >= 10) AS answer", byWindow},
		{"top-5", true, "host, AVG(100 - busy) AS free", byWindow + ", host ORDER BY free DESC LIMIT 5"},
		{"average of all", true, "AVG(busy) AS answer", byWindow},
		{"covariance", true, "COVAR_SAMP(busy, free_mb) AS answer", byWindow},
	}
}

// over returns the query on one-second windows of a SELECT of readingColumns.
func (k queryKind) over(source string) string {
	return fmt.Sprintf("WITH source AS (%s) SELECT window_end, %s FROM TUMBLE(source, _time, INTERVAL '1' SECOND) %s", source, k.selects, k.rest)
}
