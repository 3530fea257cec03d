package replica

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	heartbeat = 100 * time.Millisecond
	// greetPatience bounds dialling, and then the greeting.
	greetPatience = 2 * time.Second
)

// What a stream is for.
const (
	forMirroring = iota
	forExport
)

// dial opens a stream. Each side first sends its version and the stream's purpose.
func (k *Keeper) dial(ctx context.Context, node string, purpose byte) (net.Conn, error) {
	if k.siblings == nil {
		return nil, fmt.Errorf("this node has no way to reach the node %s", node)
	}
	dialling, cancel := context.WithTimeout(ctx, greetPatience)
	defer cancel()
	conn, err := k.siblings.Dial(dialling, node)
	if err != nil {
		return nil, err
	}
	if _, err := greet(ctx, conn, purpose); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

type versionError struct {
	node    string
	version byte
}

func (e versionError) Error() string {
	return fmt.Sprintf("the node %s copies data by version %d of the protocol, and this one by %d: run the same weir on both",
		e.node, e.version, protocolVersion)
}

// greet returns the purpose that the other side states.
func greet(ctx context.Context, conn net.Conn, purpose byte) (byte, error) {
	defer closeWith(ctx, conn)()
	if err := conn.SetDeadline(time.Now().Add(greetPatience)); err != nil {
		return 0, err
	}
	greeting := []byte{protocolVersion, purpose}
	if _, err := conn.Write(greeting); err != nil {
		return 0, err
	}
	if _, err := io.ReadFull(conn, greeting); err != nil {
		return 0, err
	}
	if greeting[0] != protocolVersion {
		return 0, versionError{conn.RemoteAddr().String(), greeting[0]}
	}
	return greeting[1], conn.SetDeadline(time.Time{})
}

// closeWith closes conn when ctx ends, until stop is called.
func closeWith(ctx context.Context, conn net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { hangUp(conn) })
}

// hangUp also ends the reads and writes that are under way.
func hangUp(conn net.Conn) {
	_ = conn.SetDeadline(time.Unix(1, 0))
	_ = conn.Close()
}

// pipe carries the messages of all units between two nodes. Each unit's stay in
// order, and units take turns by the frame, so that none holds up the others.
// What is queued is what the units' owners have under way.
type pipe struct {
	conn net.Conn
	// heard is set by every read, so that a large message is as good as heartbeats.
	heard atomic.Bool
	ctx   context.Context
	close context.CancelFunc

	mu     sync.Mutex
	queued []message
	filled signal
}

func newPipe(ctx context.Context, conn net.Conn) *pipe {
	p := &pipe{conn: conn, filled: make(signal, 1)}
	p.ctx, p.close = context.WithCancel(ctx)
	return p
}

// send never blocks.
func (p *pipe) send(msg message) {
	if p.ctx.Err() != nil {
		return
	}
	p.mu.Lock()
	p.queued = append(p.queued, msg)
	p.mu.Unlock()
	p.filled.raise()
}

func (p *pipe) Read(into []byte) (int, error) {
	n, err := p.conn.Read(into)
	if n > 0 {
		p.heard.Store(true)
	}
	return n, err
}

// run works the pipe until it breaks or is closed.
func (p *pipe) run(handle func(message)) {
	var both sync.WaitGroup
	both.Go(func() {
		defer p.close()
		p.keepWriting()
	})
	both.Go(func() {
		defer p.close()
		d := newDecoder(bufio.NewReaderSize(p, frameBytes))
		for msg, err := d.next(); err == nil; msg, err = d.next() {
			handle(msg)
		}
	})
	<-p.ctx.Done()
	hangUp(p.conn)
	both.Wait()
}

func (p *pipe) keepWriting() {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	turns := rota{lines: map[string]*line{}}
	var buffer []byte
	for {
		p.mu.Lock()
		queued := p.queued
		p.queued = nil
		p.mu.Unlock()
		for _, msg := range queued {
			turns.add(msg)
		}
		if buffer = turns.appendFrames(buffer[:0]); len(buffer) == 0 {
			select {
			case <-p.filled:
				continue
			case <-beat.C:
				buffer = append(buffer, 0, 0, 0, 0)
			case <-p.ctx.Done():
				return
			}
		}
		if _, err := p.conn.Write(buffer); err != nil {
			return
		}
	}
}

// rota gives each unit that has something to send one frame in turn.
type rota struct {
	lines map[string]*line
	order []*line
}

type line struct {
	messages []message
	offset   int
}

func (r *rota) add(msg message) {
	l := r.lines[msg.unit]
	if l == nil {
		l = &line{}
		r.lines[msg.unit], r.order = l, append(r.order, l)
	}
	l.messages = append(l.messages, msg)
}

// appendFrames appends enough for one write.
func (r *rota) appendFrames(to []byte) []byte {
	for len(r.order) > 0 && len(to) < frameBytes {
		l := r.order[0]
		r.order = r.order[1:]
		unit := l.messages[0].unit
		var last bool
		if to, last = appendFrame(to, &l.messages[0], &l.offset); last {
			l.messages[0] = message{}
			l.messages = l.messages[1:]
		}
		if len(l.messages) > 0 {
			r.order = append(r.order, l)
		} else {
			delete(r.lines, unit)
		}
	}
	return to
}
