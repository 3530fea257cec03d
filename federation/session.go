package federation

import (
	"bufio"
	"errors"
	"fmt"
	"sync"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/weir-stream/weir/internal/wire"
)

var errReplaced = errors.New("the site opened a new link")

// serve runs the link that g begins until it is down. It returns the greeting
// that replaced it, if one did.
func (f *Federation) serve(r *remote, g *greeting) *greeting {
	if g.unanswered && writeFrame(g.stream, frameHello, f.nextHello()) != nil {
		_ = g.stream.Reset()
		return nil
	}
	node := g.stream.Conn().RemotePeer()
	f.host.hangUp(node, g.stream.Conn())

	// Under one lock, so that any later change to the adverts finds the link.
	l := newLink(r.site, g.stream)
	f.update(func() {
		r.link = l
		l.control(frameRecords, appendRecords(nil, f.roster.all()))
		l.control(frameHeartbeat, f.load.encode())
		l.control(frameAdverts, f.adverts.seenBy(r.site).encode())
	})
	f.gossip.meet(node)
	var pumps sync.WaitGroup
	pumps.Go(func() { _ = l.close(l.write(f.heartbeat)) })
	pumps.Go(func() { _ = l.close(f.read(r, l)) })

	next, reason := f.watch(r, l, g.hello)
	var keep network.Conn
	if next != nil {
		keep = next.stream.Conn()
	}
	// Closing the connection ends its gossip too, and frees a blocked write.
	var wasUp bool
	f.update(func() { r.link, r.acked, wasUp, r.up = nil, 0, r.up, false })
	_ = g.stream.Conn().Close()
	f.host.hangUp(node, keep)
	pumps.Wait()
	if wasUp {
		if f.ctx.Err() == nil {
			f.log.Info("a site is unreachable", "site", r.site, "reason", reason)
		}
		f.handler.LinkDown(l)
	}
	f.gossip.awaitForgotten(node)
	return next
}

// watch waits until l closes, or closes it for a newer link.
func (f *Federation) watch(r *remote, l *Link, current hello) (next *greeting, reason error) {
	for {
		select {
		case <-l.closed:
			return nil, l.close(nil)
		case <-f.ctx.Done():
			return nil, l.close(errClosed)
		case offer := <-r.offers:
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
	return f.load.encode()
}

// read takes in l's frames until one fails. The link is up from its first adverts.
func (f *Federation) read(r *remote, l *Link) error {
	frames := frameReader{from: bufio.NewReaderSize(impatient{l.stream}, readBuffer), limit: maxPayload}
	for up := false; ; {
		kind, payload, err := frames.next()
		switch {
		case isSilence(err):
			return fmt.Errorf("it has been silent for %v", silenceLimit)
		case err != nil:
			return err
		case kind == frameData && up:
			if err = f.handler.Receive(l, payload); err != nil {
				f.log.Warn("closing a link because of a message on it", "site", r.site, "error", err)
			}
		default:
			err = f.takeControl(r, l, kind, payload)
		}
		if err != nil {
			return err
		}
		if kind != frameAdverts {
			continue
		}
		if !up {
			if up = f.raise(r, l); !up {
				return nil
			}
		}
		f.acknowledge(r)
	}
}

// raise tells the handler of l, unless it is down already.
func (f *Federation) raise(r *remote, l *Link) (up bool) {
	f.update(func() {
		up = r.link == l
		r.up = up
	})
	if up {
		f.log.Info("a site is up", "site", r.site)
		f.handler.LinkUp(l)
	}
	return up
}

func (f *Federation) takeControl(r *remote, l *Link, kind frameKind, payload []byte) error {
	switch kind {
	case frameRecords:
		records, err := decodeRecords(payload)
		if err != nil {
			return err
		}
		return f.learn(records)
	case frameAdverts:
		adverts, err := decodeAdverts(payload)
		if err != nil {
			return err
		}
		return f.takeAdverts(r, adverts, true)
	case frameAck:
		var version uint64
		err := decode(payload, func(r reader) { version = r.Uint() })
		f.update(func() {
			if r.link == l {
				r.acked = max(r.acked, version)
			}
		})
		return err
	case frameHeartbeat:
		load, err := decodeLoad(payload)
		f.mu.Lock()
		defer f.mu.Unlock()
		r.load = load
		return err
	default:
		return wire.ErrMalformed
	}
}
