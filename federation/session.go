package federation

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/weir-stream/weir/internal/wire"
)

var (
	errReplaced = errors.New("the node opened a new link")
	errLeft     = errors.New("this site no longer deals with the node")
	errSilent   = fmt.Errorf("it has been silent for %v", silenceLimit)
)

// serve runs the link that g begins until it is down. It returns the greeting
// that replaced it, if one did.
func (f *Federation) serve(n *neighbor, g *greeting) *greeting {
	if g.unanswered && f.answerHello(g.stream) != nil {
		_ = g.stream.Reset()
		return nil
	}
	// Under one lock, so that any later change to the records or adverts finds the link.
	l := newLink(n.site, n.id.String(), g.stream)
	f.update(func() {
		var adverts advertSet
		if !n.isSibling() {
			adverts = f.adverts.seenBy(n.site)
		}
		n.link, n.shown = l, adverts.stamp
		if n.ctx.Err() != nil {
			_ = l.close(errLeft)
		} else if n.penaltyLeft() > 0 {
			_ = l.close(n.remote.penalty.reason)
		}
		l.control(frameTiming, nil)
		for part := range slices.Chunk(f.roster.all(), recordsPerFrame) {
			l.control(frameRecords, appendRecords(nil, part))
		}
		l.control(frameHeartbeat, f.pulse.encode())
		f.hand(n)
		l.control(frameAdverts, adverts.encode())
	})
	if !n.isSibling() {
		f.host.peers.hangUpBeside(g.stream.Conn(), g.stream.Conn())
		f.gossip.meet(n.id)
		f.offerRelay(n, l)
	}
	if isRelayed(g.stream.Conn()) {
		f.punching() // The other end may begin at once.
		f.whileUp(l, func(ctx context.Context) { f.seekDirect(ctx, n, l) })
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { _ = l.close(l.write(f.heartbeat)) })
	pumps.Go(func() {
		err := f.read(n, l)
		if isOffence(err) {
			f.Penalize(n.site, err)
		}
		_ = l.close(err)
	})

	next, reason := f.watch(n, l, g.hello)
	var wasUp bool
	f.update(func() {
		n.link, n.acked, wasUp, n.up = nil, stamp{}, n.up, false
		if wasUp && !n.isSibling() {
			n.remote.rebuff = 0
		}
	})
	f.end(n, g, next, reason)
	pumps.Wait()
	if wasUp {
		if f.ctx.Err() == nil && !errors.Is(reason, errDirect) {
			f.log.Info("a node is unreachable", "site", n.site, "node", n.id, "reason", reason)
		}
		f.handler.LinkDown(l)
	}
	if !n.isSibling() {
		f.gossip.awaitForgotten(n.id)
	}
	return next
}

func (f *Federation) answerHello(stream network.Stream) error {
	_ = stream.SetWriteDeadline(time.Now().Add(joinPatience))
	defer func() { _ = stream.SetWriteDeadline(time.Time{}) }()
	return writeFrame(stream, frameHello, f.nextHello())
}

// end frees what carried the link of g, and with it a blocked read or write.
func (f *Federation) end(n *neighbor, g, next *greeting, reason error) {
	var keep network.Conn
	if next != nil {
		keep = next.stream.Conn()
	}
	if !n.isSibling() {
		// Closing the connection ends its gossip too.
		_ = g.stream.Conn().Close()
		f.host.peers.hangUpBeside(g.stream.Conn(), keep)
		return
	}
	// A sibling's connections carry its services, so they go only if they are dead.
	restarted := next != nil && next.hello.boot != g.hello.boot && keep.ID() != g.stream.Conn().ID()
	if errors.Is(reason, errSilent) {
		f.host.peers.hangUp(n.id, keep)
	} else if restarted {
		_ = g.stream.Conn().Close()
	}
	_ = g.stream.Reset()
}

// watch waits until l closes, or closes it for a newer link.
func (f *Federation) watch(n *neighbor, l *Link, current hello) (next *greeting, reason error) {
	for {
		select {
		case <-l.closed:
			return nil, l.close(nil)
		case <-n.ctx.Done():
			if f.ctx.Err() != nil {
				return nil, l.close(errClosed)
			}
			return nil, l.close(errLeft)
		case offer := <-n.offers:
			if offer.hello.supersedes(current) {
				return offer, l.close(errReplaced)
			}
			_ = offer.stream.Reset()
		}
	}
}

func (f *Federation) heartbeat() []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pulse.encode()
}

// read takes in l's frames until one fails. The link is up from its first adverts.
func (f *Federation) read(n *neighbor, l *Link) error {
	frames := frameReader{from: bufio.NewReaderSize(impatient{l.stream}, readBuffer), limit: maxPayload}
	for up := false; ; {
		kind, payload, err := frames.next()
		switch {
		case isSilence(err):
			return errSilent
		case err != nil:
			return err
		case n.ctx.Err() != nil:
			return errLeft
		case kind == frameData && up:
			if err = f.handler.Receive(l, payload); err != nil {
				f.log.Warn("closing a link because of a message on it", "site", n.site, "node", n.id, "error", err)
				f.Penalize(n.site, err)
			}
		default:
			err = f.takeControl(n, l, kind, payload)
		}
		if err != nil {
			return err
		}
		if kind != frameAdverts {
			continue
		}
		if !up {
			if up = f.raise(n, l); !up {
				return nil
			}
		}
		if !n.isSibling() {
			f.acknowledge(n.remote)
		}
	}
}

// raise tells the handler of l, unless it is down already.
func (f *Federation) raise(n *neighbor, l *Link) (up bool) {
	f.update(func() {
		up = n.link == l
		n.up = up
	})
	if up {
		f.log.Info("a node is up", "site", n.site, "node", n.id, "relayed", isRelayed(l.stream.Conn()))
		nudge(f.nodesChanged)
		f.handler.LinkUp(l)
	}
	return up
}

func (f *Federation) takeControl(n *neighbor, l *Link, kind frameKind, payload []byte) error {
	if !n.isSibling() {
		if err := n.pace(l, kind, len(payload)); err != nil {
			return err
		}
	}
	switch kind {
	case frameRelay:
		return f.takeRelay(n, l, payload)
	case frameRecords:
		records, err := decodeRecords(payload)
		if err != nil {
			return err
		}
		return f.learn(records)
	case frameAdverts:
		adverts, err := decodeAdverts(payload)
		if err == nil && !n.isSibling() {
			f.takeAdverts(n.remote, adverts, true)
		}
		return err
	case frameAck:
		acked, err := decodeStamp(payload)
		f.update(func() {
			if n.link == l {
				n.acked = acked
			}
		})
		return err
	case frameGossip:
		if len(payload) > maxGossip {
			return wire.ErrMalformed
		}
		if f.gossip.follows(n.site) {
			f.handler.Gossip(n.site, payload)
		}
		return nil
	case frameHanded:
		return f.takeHanded(n, l, payload)
	case framePassedOn:
		return f.takePassedOn(n, payload)
	case frameTiming:
		return l.takeTiming(payload)
	case frameHeartbeat:
		p, err := decodePulse(payload)
		if err == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			n.pulse = p
		}
		return err
	default:
		return wire.ErrMalformed
	}
}
