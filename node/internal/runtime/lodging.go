package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query"
)

// A message about an instance starts with its kind and the number that its home gave it.
const (
	// From the home.
	lodgeKind   byte = 32 + iota // JSON: lodgeRequest
	requestKind                  // whether more follows, then a part of a request
	readKind                     // bytes of replies
	evictKind
	// To the home.
	replyKind   // whether more follows, then a part of a reply
	pulseKind   // whether the node is resting
	failureKind // text
)

const (
	// lodgeVersion covers these messages, and those between an operator and its instances.
	lodgeVersion = 1
	partBytes    = 1 << 20
	maxPlanBytes = 4 << 20
	// maxLodgers is the most instances that run here for one sibling.
	maxLodgers = 1024
	// An instance is lost once so many pulses in a row have not come.
	pulsePeriod  = 250 * time.Millisecond
	missedPulses = 10
)

type lodgeRequest struct {
	Version  int             `json:"version"`
	Plan     *plan.Query     `json:"plan"`
	Operator int             `json:"operator"`
	Groups   operator.Groups `json:"groups"`
}

// lodging is the instances that a node and one sibling run for each other.
type lodging struct {
	// used is the cores that this node's instances take there.
	used gauge
	// barredUntil is when it may next be given an instance, after it lost one or began to rest.
	barredUntil atomic.Int64

	mu      sync.Mutex
	lines   map[uint64]*remoteLine
	lodgers map[uint64]*lodger
	last    uint64
}

// assembly joins the parts of messages.
type assembly struct{ parts []byte }

// add returns a message once it is whole.
func (a *assembly) add(r *wire.Reader, limit int64) (whole []byte, err error) {
	more, part := r.Bool(), r.Take(r.Len())
	switch {
	case len(part) == 0 || int64(len(a.parts)) > limit:
		a.parts = nil
		return nil, errors.New("a message is empty, or larger than a query's memory")
	case more:
		a.parts = append(a.parts, part...)
		return nil, nil
	case a.parts != nil:
		part, a.parts = append(a.parts, part...), nil
	}
	return part, nil
}

func about(kind byte, number uint64) []byte { return wire.AppendUint([]byte{kind}, number) }

func (s *Sibling) sendParts(kind byte, number uint64, message []byte) {
	for len(message) > 0 {
		part := message[:min(len(message), partBytes)]
		message = message[len(part):]
		s.send(wire.AppendBool(about(kind, number), len(message) > 0), part)
	}
}

// receiveLodging takes a message about an instance. One that is unknown has been closed meanwhile.
func (s *Sibling) receiveLodging(kind byte, r *wire.Reader) {
	number := r.Uint()
	s.lodging.mu.Lock()
	line, guest := s.lodging.lines[number], s.lodging.lodgers[number]
	s.lodging.mu.Unlock()
	switch {
	case r.Err() != nil:
	case kind == lodgeKind && guest == nil:
		s.lodge(number, r.Take(r.Len()))
	case kind < replyKind && guest != nil:
		guest.receive(kind, r)
	case kind >= replyKind && line != nil:
		line.receive(kind, r)
	}
}

// remoteLine leads to an instance on a sibling.
type remoteLine struct {
	sibling *Sibling
	number  uint64
	groups  operator.Groups
	stop    context.CancelFunc
	replies mailbox
	parts   assembly
	// silence counts the periods since the sibling was last heard.
	silence atomic.Int32
	// unwelcome says that it is resting, and gone that the instance is lost.
	unwelcome, gone atomic.Bool
	read            int
}

// openLine starts an instance on the sibling.
func (s *Sibling) openLine(q *Query, index int, groups operator.Groups) *remoteLine {
	l := &remoteLine{sibling: s, groups: groups, replies: mailbox{bell: q.crew.heard}}
	ctx, stop := context.WithCancel(q.ctx)
	s.lodging.mu.Lock()
	s.lodging.last++
	l.number, l.stop, s.lodging.lines[s.lodging.last] = s.lodging.last, stop, l
	s.lodging.mu.Unlock()
	if text, err := json.Marshal(lodgeRequest{lodgeVersion, q.plan, index, groups}); err != nil || len(text) > maxPlanBytes {
		l.lose("cannot be sent the query's plan")
	} else {
		s.send(about(lodgeKind, l.number), text)
	}
	go l.watch(ctx, q)
	return l
}

// watch counts ticks and not time, so that a pause of this node is not blamed on the sibling.
func (l *remoteLine) watch(ctx context.Context, q *Query) {
	s, ticker := l.sibling, time.NewTicker(pulsePeriod)
	defer ticker.Stop()
	for ctx.Err() == nil && !l.gone.Load() {
		select {
		case <-ctx.Done():
		case <-s.ctx.Done():
			l.lose("has gone")
		case <-ticker.C:
			if l.silence.Add(1) > missedPulses {
				l.lose("does not answer")
			}
		}
	}
	q.nudge()
	s.lodging.mu.Lock()
	delete(s.lodging.lines, l.number)
	s.lodging.mu.Unlock()
	s.send(about(evictKind, l.number))
}

func (l *remoteLine) lose(what string) {
	l.sibling.lodging.barredUntil.Store(int64(now().Add(barring)))
	l.replies.fail(fmt.Errorf("%w: node %s %s", ErrInstanceLost, l.sibling.name, what))
	l.gone.Store(true)
}

func (l *remoteLine) receive(kind byte, r *wire.Reader) {
	l.silence.Store(0)
	switch limit := l.sibling.engine.queryBytes; kind {
	case replyKind:
		if reply, err := l.parts.add(r, limit); err != nil || reply != nil && int64(l.replies.put(reply)) > limit+2*unreadBytes {
			l.lose("sent more than it may")
		}
	case pulseKind:
		l.unwelcome.Store(r.Bool())
	case failureKind:
		l.lose("refused: " + clip(r.Text()))
	}
}

func (l *remoteLine) Send(request []byte) { l.sibling.sendParts(requestKind, l.number, request) }
func (l *remoteLine) Close()              { l.stop() }

func (l *remoteLine) Receive() ([]byte, error) {
	reply, err := l.replies.take()
	if l.read += len(reply); l.read >= readStep {
		l.sibling.send(wire.AppendUint(about(readKind, l.number), uint64(l.read)))
		l.read = 0
	}
	return reply, err
}

// lodger is an instance that runs here for a sibling. Its state is soft: the home has all of it in its shard.
type lodger struct {
	*worker
	parts assembly
	limit int64
}

func (s *Sibling) lodge(number uint64, text []byte) {
	e := s.engine
	guest := &lodger{worker: e.newWorker(s.ctx), limit: e.queryBytes}
	guest.emit = func(reply []byte) { s.sendParts(replyKind, number, reply) }
	guest.spent = func(took time.Duration, _ bool) {
		s.nanos.Add(int64(took))
		e.rowNanos.Add(int64(took))
		e.lastRows.Store(int64(now()))
	}
	refuse := func(why error) { s.send(wire.AppendText(about(failureKind, number), clip(why.Error()))) }
	s.lodging.mu.Lock()
	defer s.lodging.mu.Unlock()
	// Counting first means that a node which rests and has no instances never gets one.
	if e.lodgers.Add(1); e.resting.Load() || len(s.lodging.lodgers) >= maxLodgers {
		e.lodgers.Add(-1)
		guest.stop()
		refuse(errors.New("it takes no more instances"))
		return
	}
	s.lodging.lodgers[number] = guest
	go s.pulse(guest.ctx, number)
	go func() {
		if err := guest.serve(e, text); guest.ctx.Err() == nil {
			refuse(err)
		}
		guest.stop()
		s.lodging.mu.Lock()
		defer s.lodging.mu.Unlock()
		delete(s.lodging.lodgers, number)
		e.lodgers.Add(-1)
	}()
}

func (s *Sibling) pulse(ctx context.Context, number uint64) {
	ticker := time.NewTicker(pulsePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.send(wire.AppendBool(about(pulseKind, number), s.engine.resting.Load()))
		}
	}
}

func (g *lodger) serve(e *Engine, text []byte) (err error) {
	defer catch(&err)
	var asked lodgeRequest
	if err := json.Unmarshal(text, &asked); err != nil || asked.Version != lodgeVersion || asked.Plan == nil {
		return fmt.Errorf("it runs instances of version %d, and was sent version %d: upgrade the older node", lodgeVersion, asked.Version)
	}
	// It leaves room for this node's own queries, which cannot go elsewhere.
	memory := operator.NewMemory(min(e.queryBytes, (e.memory.Limit()-e.memory.Used())/4*3), e.memory)
	defer memory.Release()
	instance, err := query.CompileInstance(asked.Plan, asked.Operator, asked.Groups, memory)
	if err != nil {
		return err
	}
	return g.run(instance)
}

func (g *lodger) receive(kind byte, r *wire.Reader) {
	switch kind {
	case requestKind:
		request, err := g.parts.add(r, g.limit)
		if request != nil && int64(g.requests.put(request)) > g.limit+2*unreadBytes {
			err = errors.New("more requests wait than its memory can hold")
		}
		if err != nil {
			g.requests.fail(err)
		}
	case readKind:
		g.read(readCount(r))
	case evictKind:
		g.stop()
	}
}
