package connector

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/node/internal/connector/postgres"
	"github.com/weir-stream/weir/node/internal/connector/remote"
	"github.com/weir-stream/weir/node/internal/connector/webhook"
)

// The connectors to other systems. An http table with a url is a webhookConnector.
const (
	kafkaConnector       = "kafka"
	upsertKafkaConnector = "upsert-kafka"
	mqttConnector        = "mqtt"
	postgresConnector    = "postgres"
	webhookConnector     = "http sink"
)

const (
	headerPrefix  = "headers."
	mostBatchRows = 100_000
	mostPEMBytes  = 1 << 20
)

// remoteOptionsOf lists the options of a connector to another system, and is empty for the rest.
func remoteOptionsOf(connector string) string {
	const (
		common   = " on_error batch_rows timeout tls tls_ca tls_cert tls_key"
		login    = " username password"
		messages = " share min_group_rows block_rows format delimiter formula_guard decimal null_value time_format time_zone topic topic_column"
	)
	switch connector {
	case kafkaConnector, upsertKafkaConnector:
		return common + login + messages + " brokers start key key_column partition_column offset_column timestamp_column" +
			" sasl_mechanism delivery transactional_id " + flinkKafkaOptions
	case mqttConnector:
		return common + login + messages + " url client_id session_expiry read_retained write_retained retention retention_size"
	case postgresConnector:
		return common + login + " url table key progress_table"
	case webhookConnector:
		return common + " url method body format header delimiter formula_guard"
	}
	return ""
}

// usualRemoteName is usualName for the options of these connectors.
func usualRemoteName(key string) string {
	switch key {
	case "properties.bootstrap.servers", "bootstrap.servers", "bootstrap_servers":
		return "brokers"
	case "scan.startup.mode":
		return "start"
	case "value.format":
		return "format"
	case "key.fields":
		return "key"
	case "properties.sasl.mechanism":
		return "sasl_mechanism"
	case "sink.delivery-guarantee":
		return "delivery"
	case "sink.transactional-id-prefix":
		return "transactional_id"
	case "table-name":
		return "table"
	case "user":
		return "username"
	case "sink.buffer-flush.max-rows":
		return "batch_rows"
	}
	return key
}

// remoteTable is what a table in another system has besides the rest.
type remoteTable struct {
	// newTarget touches no file and no network.
	newTarget   func(columns []batch.Column) (remote.Target, error)
	batchRows   int64
	timeout     time.Duration
	skipRefused bool
}

func (t *Table) configureRemote(o *options, connector string, primaryKey []string) {
	usualRows := int64(10_000)
	if connector == webhookConnector {
		usualRows = 1000
	}
	t.remote = &remoteTable{
		batchRows: cmp.Or(o.number("batch_rows", 1, mostBatchRows), usualRows), skipRefused: o.text("on_error") != "" && o.skipFaults(false),
		timeout: o.duration("timeout", 30*time.Second, time.Second, 10*time.Minute),
	}
	key := primaryKey
	if o.has("key") {
		key = o.names("key")
	}
	switch connector {
	case kafkaConnector:
		t.configureKafka(o, key)
	case upsertKafkaConnector:
		// Read as it is, a log of changes would count a row once for each change.
		t.configureKafka(o, key)
		t.traits.SinkOnly, t.traits.Connector = true, kafkaConnector
	case mqttConnector:
		t.configureMQTT(o)
	case postgresConnector:
		t.configurePostgres(o, key)
	case webhookConnector:
		t.configureWebhook(o)
	}
}

// names reads a list with commas, or with semicolons as Flink has it.
func (o *options) names(name string) []string {
	return strings.FieldsFunc(strings.ReplaceAll(o.text(name), ", ", ","), func(r rune) bool { return r == ',' || r == ';' })
}

func (o *options) required(name, example string) string {
	if o.text(name) == "" {
		o.fail(name, "the table needs the option %s, as in %s = '%s'", name, name, example)
	}
	return o.text(name)
}

func (o *options) duration(name string, usual, least, most time.Duration) time.Duration {
	if !o.has(name) {
		return usual
	}
	d, err := format.ParseDuration(o.text(name))
	if err != nil || d < least || d > most {
		o.refuse(name, fmt.Sprintf("a time from %v to %v, such as '%v'", least, most, usual))
	}
	return d
}

// choice returns the option's value as it is spelt among the choices, of which the first is the default.
func (o *options) choice(name string, choices ...string) string {
	if !o.has(name) {
		return choices[0]
	}
	i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, o.text(name)) })
	if i < 0 {
		o.refuse(name, "'"+strings.Join(choices, "' or '")+"'")
	}
	return choices[max(i, 0)]
}

// configureTLS returns nil unless TLS is asked for, by the options or by something else.
func (t *Table) configureTLS(o *options, asked bool) remote.TLS {
	authority, certificate, key := o.text("tls_ca"), o.text("tls_cert"), o.text("tls_key")
	asked = asked || o.has("tls_ca") || o.has("tls_cert")
	switch on := o.flag("tls", asked); {
	case (certificate == "") != (key == ""):
		o.fail("tls_cert", "tls_cert and tls_key go together")
	case asked && !on:
		o.fail("tls", "tls = 'false' contradicts the table's other options")
	case !on:
		return nil
	}
	return func() (*tls.Config, error) {
		config, err := t.env.loadTLS(authority, certificate, key)
		if err != nil {
			return nil, remote.SetupError{Err: err}
		}
		return config, nil
	}
}

func (e Env) loadTLS(authority, certificate, key string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if authority != "" {
		text, err := e.readPEM(authority)
		if config.RootCAs = x509.NewCertPool(); err != nil {
			return nil, fmt.Errorf("tls_ca: %w", err)
		} else if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, errors.New("tls_ca holds no certificate in PEM")
		}
	}
	if certificate != "" {
		text, err := e.readPEM(certificate)
		if err != nil {
			return nil, fmt.Errorf("tls_cert: %w", err)
		}
		pair, err := tls.X509KeyPair(text, []byte(key))
		if err != nil {
			return nil, fmt.Errorf("tls_cert and tls_key are not a certificate and its key, as in tls_key = '${file:client.key}': %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM takes the text itself, or the path of a file.
func (e Env) readPEM(value string) ([]byte, error) {
	if strings.Contains(value, "-----BEGIN ") {
		return []byte(value), nil
	}
	file, err := e.open(value)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, mostPEMBytes))
}

func findColumn(columns []batch.Column, option, name string) (int, error) {
	if c := batch.FindColumn(columns, name); c >= 0 {
		return c, nil
	}
	return 0, fmt.Errorf("its %s names %q, which is not one of its columns%s", option, name, suggest.Hint(name, columnNames(columns)))
}

func findKey(columns []batch.Column, names []string) (key []int, err error) {
	key = make([]int, len(names))
	for i, name := range names {
		if key[i], err = findColumn(columns, "key", name); err != nil {
			return nil, err
		}
	}
	return key, nil
}

func (t *Table) encoding(columns []batch.Column) remote.Encoding {
	style, options := t.sinkFormat()
	return remote.Encoding{Columns: columns, Style: style, Options: options}
}

func (t *Table) configurePostgres(o *options, key []string) {
	t.traits.SinkOnly = true
	server, err := postgres.ParseURL(o.required("url", "postgres://user@host/database"))
	if err == nil {
		server.User, server.Password = cmp.Or(o.text("username"), server.User), cmp.Or(o.text("password"), server.Password)
		server.TLS = t.configureTLS(o, false)
		err = server.Check()
	}
	if err != nil {
		o.fail("url", "%v", err)
	}
	config := postgres.Config{Server: server, Table: cmp.Or(o.text("table"), t.name), Timeout: t.remote.timeout}
	switch config.ProgressTable = o.text("progress_table"); {
	case !o.has("progress_table") && (t.env.Node || len(key) == 0):
		// A single run with a key needs none: no other node can send its parcels late.
		config.ProgressTable = "weir_progress"
	case config.ProgressTable == "" && len(key) == 0:
		o.fail("progress_table", "with neither a key nor a progress_table, a replay would add rows twice; set one of them")
	}
	t.remote.newTarget = func(columns []batch.Column) (_ remote.Target, err error) {
		config := config
		config.Key, err = findKey(columns, key)
		return postgres.New(config, columns), err
	}
}

func (t *Table) configureWebhook(o *options) {
	t.traits.SinkOnly, t.traits.Connector = true, httpConnector
	address, err := url.Parse(o.text("url"))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		o.fail("url", "url must be like 'https://host/path'")
		return
	}
	config := webhook.Config{
		URL: address, Method: o.choice("method", http.MethodPost, http.MethodPut), Headers: http.Header{},
		Array: o.choice("body", "lines", "array") == "array", Timeout: t.remote.timeout, TLS: t.configureTLS(o, address.Scheme == "https"),
	}
	if config.TLS != nil && address.Scheme != "https" {
		o.fail("url", "the tls options need a url that starts with https://")
	}
	if config.Array && t.spec.Format == decode.CSV {
		o.fail("body", "body = 'array' needs format = 'json'")
	}
	for _, option := range o.list {
		name, isHeader := strings.CutPrefix(option.Key, headerPrefix)
		switch name = http.CanonicalHeaderKey(name); {
		case !isHeader:
		case !httpguts.ValidHeaderFieldName(name):
			o.fail(option.Key, "%s is not the name of a header", format.Quote(name))
		case !httpguts.ValidHeaderFieldValue(option.Value):
			o.fail(option.Key, "header %s holds a line break or another control character", name)
		case slices.Contains([]string{client.KeyHeader, "Host", "Content-Length", "Transfer-Encoding", "Connection"}, name):
			o.fail(option.Key, "header %s is set by the sink itself", name)
		default:
			config.Headers.Set(name, option.Value)
		}
	}
	t.remote.newTarget = func(columns []batch.Column) (remote.Target, error) {
		return webhook.New(config, t.encoding(columns)), nil
	}
}

// checkRemoteSink finds what is wrong before a query starts, if the columns are declared.
func (t *Table) checkRemoteSink() error {
	if len(t.SinkSchema().Columns) == 0 {
		return nil
	}
	if _, err := t.remote.newTarget(t.spec.Columns); err != nil {
		return fmt.Errorf("table %s cannot be written: %w", t.name, err)
	}
	return nil
}
