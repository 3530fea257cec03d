// Package mqtt subscribes and publishes over MQTT 5 at QoS 1, with Eclipse Paho.
//
// Each connection has a client of its own, so that nothing meant for one is ever
// sent on the next. What a broken connection leaves unacknowledged is sent again
// by whoever published it, and so may arrive twice.
package mqtt

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/weir-stream/weir/node/internal/connector/remote"
)

const (
	// keepAlive is in seconds. A broker that is silent for twice as long counts as down.
	keepAlive      = 5
	connectTimeout = 10 * time.Second
	// firstFailure is the least of the reason codes that are failures.
	firstFailure = 0x80
)

// Broker is where to connect, and as whom.
type Broker struct {
	address        string
	User, Password string
	// Secure says that the URL asks for TLS.
	Secure bool
	TLS    remote.TLS
}

// ParseURL reads mqtt://user:password@host:port, or mqtts:// for TLS.
func ParseURL(text string) (Broker, error) {
	if !strings.Contains(text, "://") {
		text = "mqtt://" + text
	}
	if err := remote.CheckURL(text); err != nil {
		return Broker{}, err
	}
	wrong := errors.New("url must be like 'mqtt://host:1883', or 'mqtts://host:8883' for TLS")
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		return Broker{}, wrong
	}
	b, port := Broker{User: u.User.Username()}, "1883"
	switch u.Scheme {
	case "mqtts", "ssl", "tls":
		b.Secure, port = true, "8883"
	case "mqtt", "tcp":
	default:
		return b, wrong
	}
	b.address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	b.Password, _ = u.User.Password()
	return b, nil
}

// objection is a failure that is already in words, unlike one that comes from the network.
type objection struct{ error }

func (b Broker) explain(err error) error {
	if err == nil {
		return nil
	}
	name := "the MQTT broker at " + b.address
	if _, said := errors.AsType[objection](err); said || remote.IsSetup(err) {
		return fmt.Errorf("%s: %w", name, err)
	}
	return remote.Unreached(name, err, "that it speaks MQTT 5, that url says whether it has TLS, and that no other client has this client_id")
}

// connection is one client's life.
type connection struct {
	client  *paho.Client
	conn    *socket
	session *state.State
	accept  *paho.Connack
	// alive ends with the connection, and its cause says why.
	alive context.Context
}

// heldAcks leaves acknowledgements to the connection's owner. Paho's own way to do that sends them on a timer.
type heldAcks struct{ *state.State }

func (heldAcks) Ack(*packets.Publish) error { return nil }

func (b Broker) dial(ctx context.Context) (net.Conn, error) {
	if b.TLS == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", b.address)
	}
	config, err := b.TLS()
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", b.address)
}

// connect calls receive for each message in turn, until the connection ends.
func (b Broker) connect(ctx context.Context, hello *paho.Connect, receive func(alive context.Context, m *paho.Publish)) (*connection, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := b.dial(ctx)
	if err != nil {
		return nil, err
	}
	alive, end := context.WithCancelCause(context.Background())
	c := &connection{conn: newSocket(conn, end), session: state.NewInMemory(), alive: alive}
	c.client = paho.NewClient(paho.ClientConfig{
		Conn: c.conn, Session: heldAcks{c.session},
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			receive(alive, r.Packet)
			return true, nil
		}},
	})
	hello.KeepAlive, hello.Username, hello.Password = keepAlive, b.User, []byte(b.Password)
	hello.UsernameFlag, hello.PasswordFlag = b.User != "", b.Password != ""
	if c.accept, err = c.client.Connect(ctx, hello); err == nil {
		return c, nil
	}
	if c.accept == nil || c.accept.ReasonCode == 0 {
		return nil, err
	}
	reason, _, _ := strings.Cut((&packets.Connack{ReasonCode: c.accept.ReasonCode}).Reason(), " - ")
	err = fmt.Errorf("it refuses the connection: %s (reason code %#x)", reason, c.accept.ReasonCode)
	switch c.accept.ReasonCode {
	case packets.ConnackServerUnavailable, packets.ConnackServerBusy, packets.ConnackQuotaExceeded, packets.ConnackConnectionRateExceeded:
		return nil, objection{err}
	case packets.ConnackBadUsernameOrPassword, packets.ConnackNotAuthorized:
		err = fmt.Errorf("%w; check username and password", err)
	}
	return nil, remote.SetupError{Err: err}
}

// close says goodbye if that takes no time, and waits for the client's goroutines.
func (c *connection) close(goodbye *paho.Disconnect) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_ = c.client.Disconnect(goodbye) // The broker notices anyway.
	_ = c.session.Close()
}
