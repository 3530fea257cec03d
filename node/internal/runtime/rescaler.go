package runtime

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

const (
	surveyPeriod = batch.Second
	// movePoll is how often a query looks after a move, if nothing else wakes it.
	movePoll = 5 * batch.Millisecond
	// historyAhead is how many parts of a move's history are read before the query takes them.
	historyAhead = 8
	// barring is how long a sibling that lost an instance, or rests, gets no other, and a move that failed is not tried again.
	barring = 10 * batch.Second
)

// OperatorStatus describes one of a query's keyed operators.
type OperatorStatus struct {
	Kind      string
	Instances []InstanceStatus
	// TrueRate is the rows that it takes in a second of useful time, and Selectivity those that it gives for each.
	TrueRate, Selectivity float64
	// Moves counts those since the query last started, and Moving says that one is under way.
	Moves  int
	Moving bool
	// Bottleneck says why more instances would not help, if they are needed.
	Bottleneck string
}

// InstanceStatus describes an instance. Node is empty for the query's own.
type InstanceStatus struct {
	Node      string
	KeyGroups int
	Bytes     int64
}

// MoveReport describes a move that has begun or, if Took is set, ended.
type MoveReport struct {
	Operator, Reason string
	// KeyGroups are those whose instances are built anew, and Bytes about what they hold.
	KeyGroups int
	Bytes     int64
	Took      time.Duration
	// Err is why it was given up.
	Err error
}

// rescaler moves the key groups of a query's keyed operators, one operator at a
// time. It belongs to the query's goroutine.
type rescaler struct {
	query *Query
	// keyed is nil for a query that has nothing to split.
	keyed     operator.Keyed
	operators []keyedOperator
	// pinned is the query's parallelism, or 0, and obeyed what that was at the last survey.
	pinned atomic.Int64
	obeyed int64

	load     queryLoad
	surveyAt batch.Time
	// quietUntil is when the next move may begin.
	quietUntil batch.Time
	// waiting says that a move is due, once there is a checkpoint to begin from.
	waiting bool
	// split says that some operator has instances, and lines leads to those on siblings.
	split bool
	lines []*remoteLine
	move  *relocation
}

// relocation is a move under way.
type relocation struct {
	operator.Move
	index  int
	seats  []seat
	report MoveReport
	began  time.Time
	// history brings the deltas from the shard, about partBytes at a time, and is closed after err is set.
	history chan [][]byte
	err     error
	stop    context.CancelFunc
}

// SetParallelism pins the parallelism of the query's keyed operators, or with 0 leaves it to the node.
func (q *Query) SetParallelism(n int) {
	if q.rescaler.pinned.Swap(int64(n)) != int64(n) {
		q.nudge()
	}
}

// step returns when it should next be called, at the latest.
func (r *rescaler) step(present batch.Time) (next batch.Time, err error) {
	if r.keyed == nil {
		return batch.MaxTime, nil
	}
	for _, l := range r.lines {
		if l.gone.Load() {
			return 0, l.replies.failure()
		}
	}
	if r.move != nil {
		r.tend(present)
	}
	pinned := r.pinned.Load()
	if pinned != r.obeyed {
		r.obeyed, r.surveyAt, r.quietUntil = pinned, 0, 0
	}
	if present >= r.surveyAt {
		if err := r.survey(present); err != nil {
			return 0, err
		}
	}
	switch {
	case r.move != nil:
		return present.Add(movePoll), nil
	case pinned > 1 || len(r.lines) > 0 || r.waiting:
		return r.surveyAt, nil
	default:
		return batch.MaxTime, nil
	}
}

func (r *rescaler) survey(present batch.Time) error {
	if err := r.keyed.Drain(); err != nil {
		return err
	}
	stats := r.keyed.Stats()
	if r.operators == nil {
		r.operators = make([]keyedOperator, len(stats))
	}
	r.measure(present, stats)
	r.surveyAt, r.waiting = present.Add(surveyPeriod), false
	for _, i := range r.dearestFirst() {
		if r.move != nil || present < r.quietUntil || stats[i].Indivisible {
			continue
		}
		if seats, reason := r.choose(&r.operators[i], present); seats != nil && !slices.Equal(seats, r.operators[i].seats) {
			r.begin(i, seats, reason, present)
		}
	}
	r.publish()
	return nil
}

// dearestFirst lists the operators by what they take of their home, which the next move should relieve the most.
func (r *rescaler) dearestFirst() []int {
	order := make([]int, len(r.operators))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(r.operators[b].usedAt(nil), r.operators[a].usedAt(nil)) })
	return order
}

func (r *rescaler) begin(index int, seats []seat, reason string, present batch.Time) {
	q, o := r.query, &r.operators[index]
	fresh := arrange(o.pieces(), seats)
	if len(fresh) == 0 {
		o.seats = seats
		return
	}
	report := MoveReport{Operator: o.stats.Kind, Reason: reason}
	var moving operator.Groups
	for _, p := range fresh {
		moving = moving.With(p.groups)
	}
	for _, instance := range o.stats.Instances {
		if instance.Groups.Within(moving) {
			report.KeyGroups, report.Bytes = moving.Len(), report.Bytes+instance.Bytes
		}
	}
	if !r.hasRoom(fresh, report) {
		o.bottleneck = "its node has too little memory left to hold a second copy of the state that would move"
		return
	}
	if q.durable() && q.saver.chain.last == 0 {
		q.saver.changed, q.saver.pressing, r.waiting, r.surveyAt = true, true, true, present.Add(10*movePoll)
		return
	}
	to := make([]operator.Placement, len(fresh))
	for i, p := range fresh {
		if to[i].Groups = p.groups; p.at != nil {
			to[i].Line = p.at.openLine(q, index, p.groups)
		}
	}
	m := &relocation{index: index, seats: seats, report: report, began: time.Now(), history: make(chan [][]byte, historyAhead)}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(q.ctx)
	r.move = m
	q.reportMove(report)
	var err error
	if m.Move, err = r.keyed.Move(index, to); err != nil {
		r.end(err, present)
		return
	}
	if !q.durable() {
		r.end(nil, present)
		return
	}
	last, underWay := q.saver.chain.last, q.saver.commitUnderWay()
	go func(first uint64) {
		defer close(m.history)
		m.err = m.readHistory(ctx, q, underWay, first, last)
	}(last + 1 - uint64(m.History()))
}

// hasRoom reports whether this node can hold the instances that it would build, beside those that they replace.
func (r *rescaler) hasRoom(fresh []piece, report MoveReport) bool {
	memory, groups := r.query.engine.memory, 0
	for _, p := range fresh {
		// State on a sibling is charged here already.
		if p.at == nil && !slices.ContainsFunc(r.lines, func(l *remoteLine) bool { return p.groups.Within(l.groups) }) {
			groups += p.groups.Len()
		}
	}
	return memory.Used()+report.Bytes*int64(groups)/int64(report.KeyGroups) <= memory.Limit()
}

// readHistory runs on a goroutine of its own. The move keeps the records from being trimmed.
func (m *relocation) readHistory(ctx context.Context, q *Query, underWay <-chan struct{}, first, last uint64) (err error) {
	defer catch(&err)
	if underWay != nil {
		select {
		case <-underWay:
		case <-ctx.Done():
		}
	}
	reading := q.engine.newChore()
	for next := first; next <= last && ctx.Err() == nil; {
		reading.resume()
		var deltas [][]byte
		bytes := 0
		scanErr := q.spec.Shard.Scan(checkpointKey(next), checkpointKey(last+1), func(key, record []byte) bool {
			var delta []byte
			if delta, err = firstDelta(record, len(q.plan.Fragments)); err != nil || shard.Number(key) != next {
				return false
			}
			deltas, bytes, next = append(deltas, delta), bytes+len(record), next+1
			return bytes < partBytes
		})
		if err = cmp.Or(err, scanErr); err != nil || deltas == nil {
			return blame(next, cmp.Or(err, errors.New("it is missing")))
		}
		reading.pause(ctx)
		select {
		case m.history <- deltas:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// firstDelta returns that of a record's first merge, which is the only one of a query that can be split.
func firstDelta(record []byte, fragments int) ([]byte, error) {
	body, _, err := splitRecord(record)
	r, scratch := wire.NewReader(body), merge{advanced: make([]batch.Time, fragments)}
	if r.Count() == 0 {
		return nil, err
	}
	scratch.readTimes(r)
	delta, _ := readDelta(r)
	return delta, r.Err()
}

// expect starts the instances that the last record has, before a restore.
func (r *rescaler) expect(record []byte) error {
	if r.keyed == nil {
		return nil
	}
	delta, err := firstDelta(record, len(r.query.plan.Fragments))
	if err != nil {
		return err
	}
	return r.keyed.Expect(delta)
}

// tend takes the move as far as it can go without waiting.
func (r *rescaler) tend(present batch.Time) {
	phase, err := r.move.Step()
	// A query with time to spare is soon back, and takes one part at a time so that no result waits.
	for first := true; err == nil && phase == operator.WantsHistory && (first || r.load.saturated); first = false {
		select {
		case deltas, more := <-r.move.history:
			phase, err = r.move.load(deltas, more)
		default:
			return
		}
	}
	if err != nil || phase == operator.Moved {
		r.end(err, present)
	} else if phase == operator.WantsCheckpoint {
		r.query.saver.changed, r.query.saver.pressing = true, true
	}
}

func (m *relocation) load(deltas [][]byte, more bool) (operator.MovePhase, error) {
	if !more {
		return 0, cmp.Or(m.err, errors.New("its checkpoints ended early"))
	}
	for _, delta := range deltas {
		if err := m.Load(delta); err != nil {
			return 0, err
		}
	}
	return m.Step()
}

func (r *rescaler) end(err error, present batch.Time) {
	m, o := r.move, &r.operators[r.move.index]
	m.stop()
	if r.move, r.surveyAt = nil, 0; err == nil {
		o.moves, o.seats, o.settling = o.moves+1, m.seats, true
	} else if r.quietUntil = present.Add(barring); m.Move != nil {
		m.Abort()
	}
	m.report.Took, m.report.Err = max(1, time.Since(m.began)), err
	r.query.reportMove(m.report)
}

func (q *Query) reportMove(report MoveReport) {
	if q.spec.Moved != nil {
		q.spec.Moved(report)
	}
}

// publish shows what the last survey found to Status and to the controller.
func (r *rescaler) publish() {
	q, list := r.query, make([]OperatorStatus, len(r.operators))
	for i := range r.operators {
		o := &r.operators[i]
		list[i] = OperatorStatus{
			Kind: o.stats.Kind, TrueRate: o.trueRate(), Selectivity: o.selectivity(), Moves: o.moves,
			Moving: r.move != nil && r.move.index == i, Bottleneck: o.bottleneck,
		}
		for _, instance := range o.stats.Instances {
			status := InstanceStatus{KeyGroups: instance.Groups.Len(), Bytes: instance.Bytes}
			if l, remote := instance.Line.(*remoteLine); remote {
				status.Node = l.sibling.name
			}
			list[i].Instances = append(list[i].Instances, status)
		}
	}
	q.mu.Lock()
	q.operators = list
	q.mu.Unlock()
	q.engine.setClaim(q, r.claim())
}

// close ends all instances. After the loss of one, it also waits until the shard is as a restore will find it.
func (r *rescaler) close(cause error) error {
	if r.keyed == nil {
		return cause
	}
	if r.move != nil {
		r.move.stop()
	}
	r.keyed.Close()
	r.query.engine.setClaim(r.query, claim{})
	if r.keyed, r.move, r.operators, r.lines = nil, nil, nil, nil; errors.Is(cause, ErrInstanceLost) {
		return cmp.Or(r.query.saver.await(), cause)
	}
	return cause
}

func (s *saver) commitUnderWay() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.underWay
}
