package federation

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/multiformats/go-multistream"

	"github.com/weir-stream/weir/internal/wire"
)

const (
	linkProtocol = "/weir/link/3"
	minRedial    = 50 * time.Millisecond
	maxRedial    = 2 * time.Second
)

var errMoved = errors.New("the node has new addresses")

// hello is each side's first frame on a link. The dialler speaks first.
type hello struct {
	// boot tells a node's runs apart, and number orders the hellos of one run.
	boot, number uint64
	proof        []record
	// rebuff is set in an answer that no link follows.
	rebuff rebuff
}

func (h hello) encode() []byte {
	return append(appendRecords(wire.AppendUint(wire.AppendUint(nil, h.boot), h.number), h.proof), byte(h.rebuff))
}

func decodeHello(data []byte) (h hello, err error) {
	err = decode(data, func(r reader) {
		if h = (hello{r.Uint(), r.Uint(), r.records(), rebuff(r.Byte())}); h.rebuff > rebuffBlocked {
			r.Fail()
		}
	})
	return h, err
}

// supersedes is false for a dial that its node gave up before it said other.
func (h hello) supersedes(other hello) bool { return h.boot != other.boot || h.number > other.number }

type helloCounter struct {
	mu   sync.Mutex
	last hello
}

func (f *Federation) nextHello() []byte {
	c := &f.hellos
	c.mu.Lock()
	if c.last.number++; c.last.number == 1 {
		c.last.boot = rand.Uint64()
	}
	h := c.last
	c.mu.Unlock()
	h.proof = f.members().proof(f.site)
	return h.encode()
}

// greeting is a stream on which a member has said hello.
type greeting struct {
	stream     network.Stream
	hello      hello
	unanswered bool
}

// takeHello learns the members that a hello proves, and returns it without them.
func (f *Federation) takeHello(h hello) (hello, error) {
	err := cmp.Or(f.checkDisplaced(h), f.learn(h.proof))
	h.proof = nil
	return h, err
}

// acceptLink offers a member's stream to the goroutine that maintains its link.
func (f *Federation) acceptLink(stream network.Stream) {
	said, ok := readOpening(f.host, stream, frameHello, maxGreeting, decodeHello)
	if !ok {
		return
	}
	h, err := f.takeHello(said)
	switch n := f.neighbor(stream.Conn().RemotePeer()); {
	case isOffence(err):
		f.host.expel(stream, err)
	case err != nil:
	case n == nil || n.ctx.Err() != nil:
		f.turnAway(stream, said)
	default:
		select {
		case n.offers <- &greeting{stream: stream, hello: h, unanswered: true}:
			return
		case <-time.After(silenceLimit):
		case <-n.ctx.Done():
		}
	}
	_ = stream.Reset()
}

// turnAway answers a node that gets no link, if there is something that tells it why.
func (f *Federation) turnAway(stream network.Stream, h hello) {
	node := stream.Conn().RemotePeer()
	why := hello{proof: f.recordsAgainst(node, h.proof), rebuff: f.rebuffFor(node)}
	if (why.proof != nil || why.rebuff != 0) && writeFrame(stream, frameHello, why.encode()) == nil {
		// Hanging up first could discard the answer.
		_, _ = readFrameOf(stream, frameHello, 0)
	}
}

// recordsAgainst returns those that show a node that a membership has ended, or that it has been displaced.
func (f *Federation) recordsAgainst(node peer.ID, proof []record) []record {
	if len(proof) == 0 || !proof[0].has(node) {
		return nil
	}
	members := f.members()
	why, displaced := members.farewell(proof), false
	if latest := members.records[proof[0].site]; why == nil && latest.displaces(proof[0]) {
		why, displaced = []record{latest}, true
	}
	if why == nil || !proof[0].selfSigned() {
		return nil
	}
	if displaced {
		f.reportDisplaced(why[0].site, node)
	}
	return why
}

// maintain keeps a link to n until it leaves, or until Close. Being the only
// goroutine that does, it puts the handler's calls for n in order.
func (f *Federation) maintain(n *neighbor) {
	var (
		delay  time.Duration
		warned bool
	)
	for n.ctx.Err() == nil {
		f.sitOut(n)
		g, err := f.connect(n, delay)
		delay = min(max(2*delay, minRedial), maxRedial)
		switch {
		case errors.Is(err, errMoved):
			delay = 0
		case errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}) && !warned:
			warned = true
			f.log.Warn("a node runs a weir that this one cannot talk to: run the same release at both", "site", n.site, "node", n.id)
		case err != nil:
			f.log.Debug("cannot reach a node", "site", n.site, "node", n.id, "error", err)
		}
		began := time.Now()
		for g != nil {
			g = f.serve(n, g)
		}
		// A link that fails as soon as it is up goes on backing off.
		if time.Since(began) > maxRedial {
			delay, warned = minRedial, false
		}
	}
}

// connect dials n after delay, unless n dials first. When the two have both said
// hello, the dial of the lesser node wins.
func (f *Federation) connect(n *neighbor, delay time.Duration) (*greeting, error) {
	if f.idles(n) {
		return awaitOffer(n)
	}
	var (
		ours  greeting
		reply []byte
	)
	theirs, err := race(n.ctx, n.offers, n.moved, func(ctx context.Context) (err error) {
		select {
		case <-time.After(delay - rand.N(delay/4+1)):
		case <-ctx.Done():
			return ctx.Err()
		}
		ours.stream, err = f.host.peers.dial(ctx, n.id, f.addressesOf(n), linkProtocol, f.relaysTo(n)...)
		return err
	})
	if theirs == nil && err == nil {
		offers := n.offers
		if f.host.id < n.id {
			offers = nil
		}
		theirs, err = race(n.ctx, offers, nil, func(ctx context.Context) (err error) {
			reply, err = exchange(ctx, ours.stream, frameHello, f.nextHello(), frameHello)
			return err
		})
	}
	if theirs == nil && err == nil {
		if ours.hello, err = decodeHello(reply); err == nil {
			ours.hello, err = f.takeHello(ours.hello)
		}
		if err == nil && ours.hello.rebuff != 0 {
			f.takeRebuff(n, ours.hello.rebuff)
			err = errRebuffed
		}
		if err == nil {
			return &ours, nil
		}
	}
	if isOffence(err) {
		f.Penalize(n.site, err)
	}
	if ours.stream != nil {
		if isSilence(err) {
			_ = ours.stream.Conn().Close() // or the next dial would reuse it
		}
		_ = ours.stream.Reset()
	}
	return theirs, err
}

// race does step, and cuts it short for an offer or a move.
func race(ctx context.Context, offers <-chan *greeting, moved <-chan struct{}, step func(context.Context) error) (offer *greeting, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- step(ctx) }()
	select {
	case err = <-done:
		return nil, err
	case offer = <-offers:
	case <-moved:
		err = errMoved
	}
	cancel()
	<-done
	return offer, err
}

func isSilence(err error) bool { return os.IsTimeout(err) || errors.Is(err, os.ErrDeadlineExceeded) }
