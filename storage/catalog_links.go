package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/weir-stream/weir/internal/sibling"
)

const (
	// stallTimeout ends an exchange that makes no progress, however long it is.
	stallTimeout = 5 * time.Second
	dialTimeout  = time.Second
	maxStreams   = 2048
)

var errUnreachable = errors.New("cannot reach the node")

// links shares a sibling.Service between Raft, whose StreamLayer it is, and calls.
type links struct {
	life    context.Context
	id      string
	service sibling.Service
	log     *slog.Logger
	forRaft chan net.Conn
	// broken hears of the end of a Raft stream that another node opened.
	broken   chan struct{}
	mismatch sync.Once

	mu   sync.Mutex
	open map[*stream]bool // nil once closed
}

func newLinks(life context.Context, config CatalogConfig, log *slog.Logger) *links {
	return &links{
		life: life, id: config.Node, service: config.Siblings, log: log,
		forRaft: make(chan net.Conn), broken: make(chan struct{}, 1), open: map[*stream]bool{},
	}
}

// stream is a connection that links can close, with deadlines of its own.
type stream struct {
	net.Conn
	links *links
	// fromRaft marks another node's Raft stream, which may rest for any time.
	fromRaft bool
	// unanswered counts the bytes written since the last read.
	unanswered int
}

func (l *links) track(conn net.Conn) (*stream, error) {
	s := &stream{Conn: conn, links: l}
	l.mu.Lock()
	ok := l.open != nil && len(l.open) < maxStreams
	if ok {
		l.open[s] = true
	}
	l.mu.Unlock()
	if !ok {
		return nil, errors.Join(errUnreachable, conn.Close())
	}
	return s, nil
}

func (s *stream) Read(p []byte) (int, error) {
	if !s.fromRaft {
		_ = s.SetReadDeadline(time.Now().Add(stallTimeout + timeToStore(s.unanswered)))
	}
	s.unanswered = 0
	n, err := s.Conn.Read(p)
	if err != nil && s.fromRaft {
		select {
		case s.links.broken <- struct{}{}:
		default:
		}
	}
	return n, err
}

func (s *stream) Write(p []byte) (written int, err error) {
	s.unanswered += len(p)
	for part := range slices.Chunk(p, 256<<10) {
		_ = s.SetWriteDeadline(time.Now().Add(stallTimeout))
		n, err := s.Conn.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (s *stream) Close() error {
	s.links.mu.Lock()
	delete(s.links.open, s)
	s.links.mu.Unlock()
	s.drop()
	return nil
}

// drop sets a deadline too, since closing need not interrupt a read.
func (s *stream) drop() {
	_ = s.SetDeadline(time.Now())
	_ = s.Conn.Close()
}

func (l *links) close() {
	l.mu.Lock()
	open := l.open
	l.open = nil
	l.mu.Unlock()
	if open != nil && l.service != nil {
		_ = l.service.Close()
	}
	for s := range open {
		s.drop()
	}
}

func (l *links) dial(ctx context.Context, node string) (*stream, error) {
	if l.service == nil {
		return nil, errUnreachable
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := l.service.Dial(ctx, node)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	return l.track(conn)
}

// call sends r to node. The reply's code covers failures of the network too.
func (l *links) call(ctx context.Context, node string, r request) reply {
	s, err := l.dial(ctx, node)
	if err != nil {
		return reply{code: codeRetry}
	}
	// Closing may wait for the other end, and the caller must not.
	done := make(chan reply, 1)
	go func() {
		defer func() { _ = s.Close() }()
		defer context.AfterFunc(ctx, s.drop)()
		done <- exchange(s, r)
	}()
	select {
	case answer := <-done:
		return answer
	case <-ctx.Done():
		return reply{code: codeUnsure}
	}
}

func exchange(s *stream, r request) reply {
	if _, err := s.Write(appendFrame([]byte{streamCall}, r.encode())); err == nil {
		if data, err := readFrame(s, maxReply); err == nil {
			if answer, err := decodeReply(data); err == nil {
				return answer
			}
		}
	}
	return reply{code: codeUnsure}
}

// serve takes streams until close, and returns when their calls have ended.
func (l *links) serve(answer func(context.Context, request) reply) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for l.service != nil && l.life.Err() == nil {
		conn, err := l.service.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(retryPause)
		} else if s, err := l.track(conn); err == nil {
			calls.Go(func() { l.route(s, answer) })
		}
	}
}

func (l *links) route(s *stream, answer func(context.Context, request) reply) {
	var use [1]byte
	_, err := io.ReadFull(s, use[:])
	switch {
	case err != nil:
	case use[0] == streamRaft:
		s.fromRaft = true
		_ = s.SetReadDeadline(time.Time{})
		select {
		case l.forRaft <- s:
			return
		case <-l.life.Done():
		}
	case use[0] == streamCall:
		l.respond(s, answer)
	default:
		err := fmt.Errorf("node %s speaks version %d of the catalog's protocol, and node %s version %d: run the same weir on every node",
			s.RemoteAddr(), use[0]>>4, l.id, protocolVersion)
		l.mismatch.Do(func() { l.log.Warn("refused a node of this site", "error", err) })
		_, _ = s.Write(appendFrame(nil, refusal(err).encode()))
	}
	_ = s.Close()
}

func (l *links) respond(s *stream, answer func(context.Context, request) reply) {
	data, err := readFrame(s, maxRequest)
	if err != nil {
		return
	}
	if r, err := decodeRequest(data); err == nil {
		ctx, cancel := context.WithTimeout(l.life, patience+timeToStore(len(data)))
		defer cancel()
		_, _ = s.Write(appendFrame(nil, answer(ctx, r).encode()))
	}
}

func (l *links) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	s, err := l.dial(l.life, string(address))
	if err != nil {
		return nil, err
	}
	if _, err := s.Write([]byte{streamRaft}); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (l *links) Accept() (net.Conn, error) {
	select {
	case conn := <-l.forRaft:
		return conn, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *links) Addr() net.Addr { return sibling.Addr(l.id) }

func (l *links) Close() error {
	l.close()
	return nil
}
