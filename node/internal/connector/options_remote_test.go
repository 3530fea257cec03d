package connector

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node/internal/connector/kafka"
)

// remoteDefinition reads options such as "connector=kafka topic=t".
func remoteDefinition(t *testing.T, options string) (plan.Table, Env) {
	var pairs []string
	for option := range strings.FieldsSeq(options) {
		key, value, _ := strings.Cut(option, "=")
		pairs = append(pairs, key, value)
	}
	return definition(t, "k VARCHAR, v BIGINT", pairs...), Env{Node: true, Lookup: func(name string) (string, bool) {
		return map[string]string{"P": "swordfish", "SLASHED": "12/swordfish", "LINES": "a\r\nHost: b"}[name], true
	}}
}

const (
	aKafka    = "connector=kafka brokers=b:9092 topic=t "
	anMQTT    = "connector=mqtt url=mqtt://b "
	aPostgres = "connector=postgres url=postgres://u@h/d"
	aWebhook  = "connector=http url=http://h/p "
)

func TestWrongOptionsForOtherSystems(t *testing.T) {
	for _, c := range []struct{ options, key, message string }{
		{"connector=kafka brokers=b topic=a/b", "topic", "names of letters"},
		{"connector=kafka brokers=:1 topic=t", "brokers", "a list such as"},
		{aKafka + "scan.startup.mode=group-offsets", "scan.startup.mode", "keeps its own offsets"},
		{aKafka + "username=u", "username", "needs a username and a password"},
		{aKafka + "username=u password=swordfish", "password", "must not be written in SQL"},
		{aKafka + "username=u password=${P} sasl_mechanism=GSSAPI", "sasl_mechanism", "SCRAM-SHA-512"},
		{aKafka + "offset_column=k", "offset_column", "cannot fill"},
		{aKafka + "topic_column=k key_column=k", "key_column", "two options fill"},
		{aKafka + "format=text", "format", "2 are left to fill"},
		{aKafka + "tls_cert=c.pem", "tls_cert", "go together"},
		{aKafka + "tls_cert=c.pem tls_key=key.pem", "tls_key", "must not be written in SQL"},
		{aKafka + "write_retained=true", "write_retained", "does not apply to the kafka connector"},
		{anMQTT + "topic=a/#/b", "topic", "# the last"},
		{anMQTT + "topic=a+", "topic", "a whole level"},
		{anMQTT + "topic=a topic_column=kk", "topic_column", `"kk", which is not one of its columns`},
		{anMQTT + "topic=a retention_size=1MB", "retention_size", "at least 64MB"},
		{"connector=mqtt url=ws://b topic=a", "url", "mqtts://"},
		{"connector=mqtt url=mqtts://b topic=a tls=false", "tls", "contradicts"},
		{aPostgres + "?passfile=x", "url", "only sslmode, user and password"},
		{aPostgres + "?sslmode=disable tls=true", "url", "contradicts"},
		{aPostgres + " progress_table=", "progress_table", "add rows twice"},
		{"connector=postgres url=postgres:///d", "url", "must be like"},
		{"connector=jdbc url=jdbc:mysql://h/d", "url", "must be like"},
		{"connector=postgres url=postgres://u:${P}@h:port/d", "url", "must be like"},
		{"connector=postgres url=postgres://u:${SLASHED}@h/d username=u", "url", "in the option password"},
		{"connector=mqtt url=u:${SLASHED}@h topic=a", "url", "in the option password"},
		{anMQTT + "topic=a retained=true", "retained", "read_retained, "},
		{aWebhook + "headers.x-note=${LINES}", "headers.x-note", "line break"},
		{aWebhook + "headers.idempotency-key=1", "headers.idempotency-key", "by the sink itself"},
		{aWebhook + "headers.x-api-key=swordfish", "headers.x-api-key", "must not be written in SQL"},
		{aWebhook + "format=csv body=array", "body", "needs format"},
		{aWebhook + "tls_ca=ca.pem", "url", "https://"},
		{aWebhook + "timeout=0s", "timeout", "a time from 1s"},
	} {
		_, err := Define(remoteDefinition(t, c.options))
		if wrong, is := errors.AsType[*plan.OptionError](err); !is || wrong.Key != c.key || !strings.Contains(wrong.Message, c.message) || strings.Contains(wrong.Message, "swordfish") {
			t.Errorf("%s gives %#v", c.options, err)
		}
	}
}

func TestTablesOfOtherSystemsThatCannotBeWritten(t *testing.T) {
	for options, message := range map[string]string{
		"connector=kafka brokers=b topic=a;b": "several topics",
		aKafka + "key=kk":                     `its key names "kk"`,
		aPostgres + " key=v,w":                `its key names "w"`,
		anMQTT + "topic=a/+":                  "wildcard",
		anMQTT + "topic=a/{k":                 "never closed",
		anMQTT + "topic=a/{x}":                `its topic names "x"`,
	} {
		table, err := Define(remoteDefinition(t, options))
		testenv.Must(t, err)
		wantError(t, table.CheckSink(), message)
	}
}

func TestFlinkLoginForKafka(t *testing.T) {
	table, err := Define(remoteDefinition(t, aKafka+`properties.security.protocol=SASL_SSL properties.sasl.mechanism=scram-sha-256
		properties.sasl.jaas.config=Module,username="a\"b",password="${P}";`))
	testenv.Must(t, err)
	if c := table.kafka.cluster; c.User != `a"b` || c.Password != "swordfish" || c.Mechanism != kafka.Scram256 || c.TLS == nil {
		t.Errorf("the cluster is %+v", c)
	}
}

func FuzzKafkaPosition(f *testing.F) {
	f.Add(place{kind: kafkaKind, consumed: kafka.Position{
		Start: kafka.Earliest, TopicIDs: [][16]byte{{1}}, Offsets: []kafka.Offset{{Partition: 3, Next: 1 << 40}},
	}}.position().Detail)
	f.Fuzz(func(t *testing.T, detail []byte) {
		if p, err := readPlace(Position{Detail: detail}); err == nil && p.kind == kafkaKind {
			if again, err := readPlace(p.position()); err != nil || !reflect.DeepEqual(p, again) {
				t.Fatalf("%+v became %+v, %v", p, again, err)
			}
		}
	})
}
