//go:build linux

package brokers

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

// epoch is a whole minute in the past, so that windows close without waiting for the clock.
const epoch = 1_600_000_020 // 2020-09-13T12:27:00Z

func example(t *testing.T, path string) string {
	t.Helper()
	sql, err := os.ReadFile(filepath.Join(testenv.Root(t), "examples", path))
	must(t, err)
	return string(sql)
}

func TestExampleMQTTPlants(t *testing.T) {
	t.Parallel()
	s := newSites(t)
	var plants []node
	var brokers []*mosquitto
	for i, name := range []string{"oslo", "lima", "pune"} {
		brokers = append(brokers, newMosquitto(t))
		plants = append(plants, s.add(name, "MQTT_URL="+brokers[i].url))
		plants[i].deploy(example(t, "mqtt-plants/plant.sql"))
	}
	clustertest.AwaitTables(t, plants[0].Node, 3)
	var alerts inbox
	brokers[0].subscribe("alerts/#", &alerts)
	plants[0].deploy(example(t, "mqtt-plants/alerts.sql"))
	report := func(plant int, machine string, second int, celsius float64) {
		brokers[plant].awaitSubscriptions(1)
		brokers[plant].publish("machines/"+machine+"/temperature", fmt.Sprintf(`{"celsius": %v, "ts": %d}`, celsius, epoch+second))
	}
	for _, m := range brokers {
		m.awaitSubscriptions(1)
	}
	// In the first window, each model is hot at one plant only.
	report(0, "px200/1", 1, 95)
	report(0, "px200/2", 2, 97)
	report(1, "px200/3", 3, 60)
	report(2, "k9/4", 4, 99)
	report(0, "px200/1", 11, 91)
	report(0, "px200/2", 12, 92)
	report(2, "px200/5", 13, 96.5)
	for plant := range brokers {
		report(plant, "k9/6", 25, 20)
	}
	eventually(t, "there is an alert", func() bool { return len(alerts.payloads.lines()) > 0 })
	const want = `alerts/overheating/px200 {"window_end":"2020-09-13T12:27:20.000Z","model":"px200","plants":2,"machines":3,"hottest":96.5,"_sic":1}`
	if got := alerts.topics.lines()[0] + " " + alerts.payloads.lines()[0]; got != want {
		t.Errorf("the first alert is\n%s, not\n%s", got, want)
	}
}

func TestExampleSiteLogs(t *testing.T) {
	t.Parallel()
	s := newSites(t)
	all := []node{s.add("oslo"), s.add("lima"), s.add("pune")}
	line := func(second, status, duration int) string {
		return fmt.Sprintf(`{"ts": %d, "service": "shop", "status": %d, "duration_ms": %d, "path": "/"}`+"\n", epoch+second, status, duration)
	}
	// Together they have the durations 1 to 300, and only the slowest site has errors.
	for i, n := range all {
		log := "a stack trace\n"
		for request := 1; request <= 100; request++ {
			status := 200
			if i == 2 && request <= 15 {
				status = 503
			}
			log += line(request/11, status, 100*i+request)
		}
		must(t, os.Mkdir(filepath.Join(n.Files, "logs"), 0o700))
		must(t, os.WriteFile(filepath.Join(n.Files, "logs", "shop.log"), []byte(log), 0o600))
		n.deploy(example(t, "site-logs/site.sql"))
	}
	clustertest.AwaitTables(t, all[0].Node, 3)
	all[0].deploy(example(t, "site-logs/health.sql"))
	all[0].awaitReason("health", "3 rows were malformed")
	for _, n := range all {
		path := filepath.Join(n.Files, "logs", "shop.log")
		must(t, os.Rename(path, path+".1"))
		must(t, os.WriteFile(path, []byte(line(16, 200, 1)), 0o600))
	}
	first := all[0].results("health", atLeast(1))[:1]
	wantParts(t, first[0], `"service":"shop","requests":300,"error_percent":5,"give_or_take":0,`, `"_sic":1,`)
	latency := parse[struct {
		Median float64 `json:"p50_ms"`
		Tail   float64 `json:"p99_ms"`
	}](t, first)[0]
	if math.Abs(latency.Median-150) > 3 || math.Abs(latency.Tail-297) > 5 {
		t.Errorf("the percentiles are %+v", latency)
	}
}

func TestExampleKafkaToPostgres(t *testing.T) {
	t.Parallel()
	k, p := newKafka(t, 3, "orders"), newPostgres(t)
	sql := p.session()
	sql(example(t, "kafka-to-postgres/schema.sql"))
	order := func(from, to int) {
		var orders []string
		for second := from; second < to; second++ {
			orders = append(orders, fmt.Sprintf(`{"product": %q, "cents": %d, "ordered_at": %d}`, []string{"tea", "jam"}[second%2], second, epoch+second))
		}
		k.produce(records("orders", orders, 0, 1, 2)...)
	}
	order(0, 90)
	n := newNode(t, "KAFKA_BROKERS="+k.address, "POSTGRES_URL="+strings.Replace(p.url("admin"), "${PASSWORD}", password, 1))
	n.deploy(example(t, "kafka-to-postgres/job.sql"))
	eventually(t, "the first minute is there", func() bool { return sql("SELECT count(*) FROM revenue") == "2" })
	n.Kill()
	order(90, 130)
	n.start()
	eventually(t, "the second minute is there", func() bool { return sql("SELECT count(*) FROM revenue") == "4" })
	const want = "12:27|jam|30|900 12:27|tea|30|870 12:28|jam|30|2700 12:28|tea|30|2670"
	if got := sql("SELECT to_char(minute, 'HH24:MI'), product, orders, cents FROM revenue ORDER BY 1, 2"); got != want {
		t.Errorf("the table holds\n%s, not\n%s", got, want)
	}
}
