package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/storage"
)

// ticks measure time as this process lives it. Those that it sleeps through are
// lost, so a node that wakes from a pause finds nobody overdue.
type ticks int64

const (
	tick         = 50 * time.Millisecond
	second ticks = ticks(time.Second / tick)

	// A node is down after this much silence, or hotSilence if any unit is hot.
	silence    = 2 * second
	hotSilence = second / 2
	// An owner gives up its Shard when it can neither write to its backup nor get rid of it for this long.
	cutOffAfter = 3 * second
	// A stream from a sibling is closed after this much silence.
	callerSilence = 5 * second
	// passEvery is how often the units are looked over when nothing happens.
	passEvery = second / 4

	redial = 250 * time.Millisecond
)

type state uint8

const (
	unknown state = iota
	up
	down
)

// peer is another node of the site, and this node's stream to it.
type peer struct {
	node  string
	state state
	// since is when the state last changed, and heard when the node last spoke.
	since, heard ticks
	pipe         *pipe
	room         error
	// knocked says that the node has dialled this one.
	knocked signal
	forget  context.CancelFunc
}

// Up reports whether node is this one, or a lasting sibling that answers.
func (k *Keeper) Up(node string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.up(node)
}

func (k *Keeper) state(node string) state {
	if node == k.node {
		return up
	}
	if p := k.peers[node]; p != nil {
		return p.state
	}
	return down
}

func (k *Keeper) up(node string) bool   { return k.state(node) == up }
func (k *Keeper) down(node string) bool { return k.state(node) == down }

func (k *Keeper) judge(p *peer, s state) {
	if p.state == s || k.closing {
		return
	}
	if s == down && !k.transient {
		k.log.Warn("a node of this site is down", "node", p.node)
	} else if p.state == down && !k.transient {
		k.log.Info("a node of this site is back", "node", p.node)
	}
	p.state, p.since = s, k.now
	k.announce()
	k.stirred.raise()
}

// meet matches the peers to the site's nodes.
func (k *Keeper) meet(nodes []storage.Node) {
	for id, p := range k.peers {
		if !slices.ContainsFunc(nodes, func(n storage.Node) bool { return n.ID == id }) {
			p.forget()
			delete(k.peers, id)
			k.announce()
		}
	}
	for _, n := range nodes {
		if n.ID != k.node && k.peers[n.ID] == nil && !k.closing {
			ctx, forget := context.WithCancel(k.ctx)
			p := &peer{node: n.ID, since: k.now, heard: k.now, knocked: make(signal, 1), forget: forget}
			k.peers[n.ID] = p
			k.spawn(func() { k.keepCalling(ctx, p) })
			k.ticking.raise()
		}
	}
}

func (k *Keeper) keepCalling(ctx context.Context, p *peer) {
	for warned := false; ctx.Err() == nil; {
		conn, err := k.dial(ctx, p.node, forMirroring)
		if err == nil {
			k.converse(p, newPipe(ctx, conn))
			k.pause(passGap)
			continue
		}
		if errors.As(err, &versionError{}) && !warned {
			warned = true
			k.log.Error("cannot work with a node of this site", "error", err)
		}
		// A timeout may be this process's own fault, and is left to the count of ticks.
		var failure net.Error
		timedOut := errors.As(err, &failure) && failure.Timeout()
		k.mu.Lock()
		if p.state == up && !timedOut {
			k.judge(p, down)
		}
		k.mu.Unlock()
		select {
		case <-time.After(redial):
		case <-p.knocked:
		case <-ctx.Done():
		}
	}
}

func (k *Keeper) converse(p *peer, stream *pipe) {
	k.mu.Lock()
	p.pipe, p.heard = stream, k.now
	k.judge(p, up)
	k.mu.Unlock()
	k.stirred.raise()
	stream.run(func(msg message) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if msg.kind != msgRoom {
			k.answered(stream, msg)
		} else if p.room = nil; msg.text != "" {
			p.room = fmt.Errorf("on the node %s, which has the second copy, %w: make room there", p.node, shard.ErrFull)
		}
	})
	k.mu.Lock()
	p.pipe = nil
	k.mu.Unlock()
	k.stirred.raise()
}

// accept runs once the node has registered. Until then its siblings hear nothing from it.
func (k *Keeper) accept() {
	for k.siblings != nil {
		conn, err := k.siblings.Accept()
		if err == nil {
			k.spawn(func() { k.serve(conn) })
		} else if errors.Is(err, net.ErrClosed) || !k.pause(redial) {
			return
		}
	}
}

func (k *Keeper) serve(conn net.Conn) {
	defer hangUp(conn)
	purpose, err := greet(k.ctx, conn, forMirroring)
	if err != nil {
		return
	}
	if purpose == forExport {
		k.serveExport(conn)
		return
	}
	node, stream := conn.RemoteAddr().String(), newPipe(k.ctx, conn)
	k.mu.Lock()
	k.inbound[stream] = k.now
	stream.send(roomMessage(k.room))
	if p := k.peers[node]; p != nil {
		p.knocked.raise()
	}
	k.mu.Unlock()
	stream.run(func(msg message) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.asked(node, stream, msg)
	})
	k.mu.Lock()
	delete(k.inbound, stream)
	k.mu.Unlock()
}

func roomMessage(room error) message {
	if room == nil {
		return message{kind: msgRoom}
	}
	return message{kind: msgRoom, text: room.Error()}
}

// keepTime ticks for as long as the site has other nodes.
func (k *Keeper) keepTime() {
	for k.await(k.ticking) {
		for company := true; company && k.pause(tick); {
			k.mu.Lock()
			k.tick()
			pass := k.now%passEvery == 0
			company = len(k.peers) > 0
			k.mu.Unlock()
			if pass {
				k.shareRoom(k.store.Room())
				k.stirred.raise()
			}
		}
	}
}

func (k *Keeper) tick() {
	k.now++
	limit := silence
	if k.hot {
		limit = hotSilence
	}
	for _, p := range k.peers {
		switch quiet := k.now - p.heard; {
		case p.pipe != nil && p.pipe.heard.Swap(false):
			p.heard = k.now
			k.judge(p, up)
		case quiet >= silence:
			k.judge(p, down)
			if p.pipe != nil {
				p.pipe.close()
			}
		case quiet >= limit && p.state == up:
			k.judge(p, down)
		}
	}
	for stream, heard := range k.inbound {
		if stream.heard.Swap(false) {
			k.inbound[stream] = k.now
		} else if k.now-heard >= callerSilence {
			stream.close()
		}
	}
	if k.retry {
		k.retry = false
		k.stirred.raise()
	}
}

func (k *Keeper) shareRoom(room error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if (room == nil) != (k.room == nil) {
		for stream := range k.inbound {
			stream.send(roomMessage(room))
		}
	}
	k.room = room
}
