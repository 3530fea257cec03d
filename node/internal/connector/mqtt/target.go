package mqtt

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/node/internal/connector/remote"
)

// SinkConfig says what to publish.
type SinkConfig struct {
	Broker
	// ClientID may be empty.
	ClientID string
	Topic    *Template
	Retain   bool
	Timeout  time.Duration
}

type target struct {
	SinkConfig
	payloads *remote.Lines
	topics   remote.List
	// settled is how many of the parcel's rows the broker has answered for.
	settled int
	// answers are those awaited for the rows after them. That of a row which was left out is nil.
	answers []<-chan packets.ControlPacket
	*connection
}

// NewTarget returns a target that is not connected.
func NewTarget(config SinkConfig, encoding remote.Encoding) remote.Target {
	return &target{SinkConfig: config, payloads: encoding.NewLines()}
}

func (t *target) Add(b *batch.Batch, row int) int {
	t.payloads.Add(b.Columns, row)
	t.topics.Data = t.Topic.append(t.topics.Data, b, row)
	t.topics.End()
	return len(t.payloads.Data) + len(t.topics.Data)
}

func (t *target) Clear() {
	t.payloads.Clear()
	t.topics.Clear()
	t.settled = 0
}

func (t *target) Connect(ctx context.Context, stream string) (err error) {
	hello := &paho.Connect{ClientID: t.ClientID, CleanStart: true}
	if t.ClientID == "" {
		hello.ClientID = ClientID(stream)
	}
	if t.connection, err = t.connect(ctx, hello, func(context.Context, *paho.Publish) {}); err != nil {
		return t.explain(err)
	}
	switch limits := t.accept.Properties; {
	case limits == nil:
	case limits.MaximumQoS != nil && *limits.MaximumQoS == 0:
		err = remote.SetupError{Err: errors.New("it does not allow QoS 1")}
	case t.Retain && !limits.RetainAvailable:
		err = remote.SetupError{Err: errors.New("it does not retain messages; leave out write_retained")}
	}
	return t.explain(err)
}

// ClientID makes an id that every broker must accept, from random letters and digits.
func ClientID(random string) string { return "weir" + random[:min(len(random), 19)] }

func (t *target) Disconnect() {
	if t.connection != nil {
		t.close(&paho.Disconnect{})
		t.connection = nil
	}
}

func (t *target) Send(ctx context.Context, p remote.Parcel) error {
	// Closing is the only way to end a write that is stuck. A broker may be slow, as long as it answers.
	c := t.connection
	cut := func() { _ = c.conn.Close() }
	defer context.AfterFunc(ctx, cut)()
	stuck := time.AfterFunc(t.Timeout, cut)
	defer stuck.Stop()

	const mostUnanswered = 256
	t.answers = t.answers[:0]
	for next, rows := t.settled, t.payloads.Len(); t.settled < rows; stuck.Reset(t.Timeout) {
		if next == rows || len(t.answers) == mostUnanswered || len(t.answers) > 0 && len(t.answers[0]) > 0 {
			if err := t.settle(p); err != nil {
				return err
			}
			continue
		}
		if err := t.publish(p, next); err != nil {
			return err
		}
		next++
	}
	return nil
}

// publish goes through the session, since Paho's client either waits for each answer or drops it.
func (t *target) publish(p remote.Parcel, row int) error {
	const overhead, largestPacket = 16, 1<<28 - 1
	message := &packets.Publish{Topic: string(t.topics.At(row)), Payload: t.payloads.Message(row), QoS: 1, Retain: t.Retain, Properties: &packets.Properties{}}
	largest := largestPacket
	if limits := t.accept.Properties; limits != nil && limits.MaximumPacketSize != nil {
		largest = int(min(*limits.MaximumPacketSize, largestPacket))
	}
	var unfit error
	if size := len(message.Topic) + len(message.Payload) + overhead; size > largest {
		unfit = fmt.Errorf("it has %d bytes, and the broker takes %d", size, largest)
	} else if message.Topic == "" || len(message.Topic) > mostTopicBytes {
		unfit = fmt.Errorf("its topic has %d bytes, and must have from 1 to %d", len(message.Topic), mostTopicBytes)
	}
	if unfit != nil {
		t.answers = append(t.answers, nil)
		return p.Refuse(row, 1, unfit)
	}
	answer, err := t.session.AddToSession(t.alive, message)
	if err == nil {
		_, err = message.WriteTo(t.conn)
	}
	if t.answers = append(t.answers, answer); err != nil && t.alive.Err() != nil {
		err = context.Cause(t.alive)
	}
	return t.explain(err)
}

// settle waits for the answer to the oldest row.
func (t *target) settle(p remote.Parcel) error {
	if t.answers[0] != nil {
		var answer packets.ControlPacket
		select {
		case answer = <-t.answers[0]:
		case <-t.alive.Done():
			return t.explain(context.Cause(t.alive))
		}
		ack, isAck := answer.Content.(*packets.Puback)
		if !isAck {
			return t.explain(errors.New("the connection ended"))
		}
		if err := t.judge(ack, p); err != nil {
			return err
		}
	}
	t.answers, t.settled = t.answers[1:], t.settled+1
	return nil
}

func (t *target) judge(ack *packets.Puback, p remote.Parcel) error {
	if ack.ReasonCode < firstFailure {
		return nil
	}
	reason := strings.TrimSuffix(ack.Reason(), ".")
	err := t.explain(objection{fmt.Errorf("it refuses a message for %s: %s (reason code %#x)", format.Quote(string(t.topics.At(t.settled))), reason, ack.ReasonCode)})
	switch ack.ReasonCode {
	case packets.PubackNotAuthorized:
		return remote.SetupError{Err: err}
	case packets.PubackTopicNameInvalid, packets.PubackPayloadFormatInvalid:
		return p.Refuse(t.settled, 1, err)
	}
	return err
}
