package connector

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/node/internal/connector/mqtt"
	"github.com/weir-stream/weir/node/internal/connector/remote"
)

// leastMQTTRetention has room for the most messages that are stored at once.
const leastMQTTRetention = 64 << 20

var errManyTopics = errors.New("it has several topics, and a sink has one")

func (t *Table) configureMQTT(o *options) {
	broker, err := mqtt.ParseURL(o.required("url", "mqtt://host:1883"))
	if err != nil {
		o.fail("url", "%v", err)
	}
	broker.User, broker.Password = cmp.Or(o.text("username"), broker.User), cmp.Or(o.text("password"), broker.Password)
	broker.TLS = t.configureTLS(o, broker.Secure)
	topic := o.required("topic", "plant/+/readings")
	t.mqtt = &mqtt.Subscription{
		Broker: broker, ClientID: o.text("client_id"), Retained: o.flag("read_retained", false),
		Expiry: o.duration("session_expiry", 24*time.Hour, 0, 365*24*time.Hour),
	}
	for filter := range strings.SplitSeq(topic, ",") {
		t.mqtt.Filters = append(t.mqtt.Filters, strings.TrimSpace(filter))
		if err := mqtt.CheckFilter(strings.TrimSpace(filter)); err != nil {
			o.fail("topic", "%v", err)
		}
	}
	if t.configureRetention(o); t.retention.bytes < leastMQTTRetention {
		o.refuse("retention_size", "at least 64MB")
	}
	t.configureMessages(o, topicLabel)

	sink := mqtt.SinkConfig{Broker: broker, Retain: o.flag("write_retained", false), Timeout: t.remote.timeout}
	if t.mqtt.ClientID != "" && t.env.Node {
		sink.ClientID = t.mqtt.ClientID + "-out" // The table may be read too.
	}
	t.remote.newTarget = func(columns []batch.Column) (_ remote.Target, err error) {
		if len(t.mqtt.Filters) > 1 {
			return nil, errManyTopics
		}
		sink := sink
		sink.Topic, err = mqtt.ParseTemplate(t.mqtt.Filters[0], func(name string) (int, error) { return findColumn(columns, "topic", name) })
		return mqtt.NewTarget(sink, t.encoding(columns)), err
	}
}

// runsOf makes rows of messages.
func (t *Table) runsOf(messages []mqtt.Message, rows *decode.Messages) (runs []decode.Run) {
	labels := make([][]byte, len(t.labels.columns))
	for _, m := range messages {
		if len(labels) > 0 {
			labels[0] = append(labels[0][:0], m.Topic...)
		}
		if rows.Add(m.Payload, labels); rows.Full() {
			runs = append(runs, rows.Cut())
		}
	}
	if rows.Rows() > 0 {
		runs = append(runs, rows.Cut())
	}
	return runs
}
