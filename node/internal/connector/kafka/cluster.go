// Package kafka reads and writes Kafka topics, with franz-go.
//
// A Consumer reads the committed records of every partition from offsets that
// its caller keeps, and joins no group. A target writes each parcel in one
// transaction, together with the number of its last row.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weir-stream/weir/node/internal/connector/remote"
)

// The SASL mechanisms.
const (
	Plain    = "PLAIN"
	Scram256 = "SCRAM-SHA-256"
	Scram512 = "SCRAM-SHA-512"
)

// askTimeout is how long a broker may take over a small request.
const askTimeout = 10 * time.Second

// Cluster is where to connect, and as whom.
type Cluster struct {
	Brokers []string
	TLS     remote.TLS
	// Mechanism is empty for no SASL.
	Mechanism, User, Password string
}

func (c Cluster) newClient(more ...kgo.Opt) (*kgo.Client, error) {
	// The requests that this package writes itself name topics, where later versions have IDs.
	// With these, a transaction also follows the protocol that every broker since 2.5 knows.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), 12)
	versions.SetMaxKeyVersion(kmsg.OffsetFetch.Int16(), 7)
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	options := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID("weir"), kgo.MaxVersions(versions), kgo.DisableClientMetrics(),
		kgo.RetryTimeout(time.Second), kgo.MetadataMinAge(250 * time.Millisecond),
	}
	if c.TLS != nil {
		config, err := c.TLS()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	switch c.Mechanism {
	case Plain:
		options = append(options, kgo.SASL(plain.Auth{User: c.User, Pass: c.Password}.AsMechanism()))
	case Scram256:
		options = append(options, kgo.SASL(scram.Auth{User: c.User, Pass: c.Password}.AsSha256Mechanism()))
	case Scram512:
		options = append(options, kgo.SASL(scram.Auth{User: c.User, Pass: c.Password}.AsSha512Mechanism()))
	}
	client, err := kgo.NewClient(append(options, more...)...)
	if err != nil {
		return nil, remote.SetupError{Err: err}
	}
	return client, nil
}

// explain names the cluster, and marks the failures that will not pass by themselves.
func (c Cluster) explain(err error) error {
	if err == nil {
		return nil
	}
	name := "Kafka at " + strings.Join(c.Brokers, ",")
	code, coded := errors.AsType[*kerr.Error](err)
	switch {
	case coded && (strings.Contains(code.Message, "AUTH") || strings.Contains(code.Message, "SASL") || strings.Contains(code.Message, "UNSUPPORTED")):
		return remote.SetupError{Err: fmt.Errorf("%s: %w", name, err)}
	case coded, remote.IsSetup(err):
		return fmt.Errorf("%s: %w", name, err)
	}
	return remote.Unreached(name, err, "the port, tls, sasl_mechanism, username and password")
}

// describeTopics fails unless all of them exist. It creates none.
func describeTopics(ctx context.Context, client *kgo.Client, names []string) ([]kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != len(names) {
		return nil, errors.New("it left a topic out of its answer")
	}
	for _, topic := range response.Topics {
		switch err := kerr.ErrorForCode(topic.ErrorCode); {
		case topic.Topic == nil:
			return nil, errors.New("it left a topic's name out of its answer")
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			return nil, remote.SetupError{Err: fmt.Errorf("there is no topic %s; create it, or name another", *topic.Topic)}
		case err != nil:
			return nil, fmt.Errorf("topic %s: %w", *topic.Topic, err)
		}
	}
	return response.Topics, nil
}
