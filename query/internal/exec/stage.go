package exec

import (
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/plan"
)

// stage stands around a keyed operator, and times it. Once the operator has been
// split, it stands in for it: rows go to the members that have their keys, and
// what those give is merged. The order of rows then differs only where the plan
// leaves it open.
type stage struct {
	link
	home *keyed
	kind string
	// part is the operator's place in the chain.
	part    int
	inTypes [][]batch.Type
	types   []batch.Type
	keyers  []keyer
	// byWindow says that its output is in order of the batches' spans, and order that it is row by row.
	byWindow bool
	order    ordering
	sessions bool
	// apart keeps the rows of different spans in different batches.
	apart bool
	// whole is nil once it has been split.
	whole *undivided

	members []*member
	ownerOf [operator.KeyGroups]uint8
	meter   meter
	// now is the latest clock, which no checkpoint holds.
	now  batch.Time
	used bool

	rowsIn, rowsOut  int64
	useful, shipping time.Duration
	groupRows        *[operator.KeyGroups]int64

	hashes []uint64
	share  batch.Batch
	merged *batch.Batch
}

// undivided is the operator of a stage.
type undivided struct {
	inputs []operator.Operator
	meter  *meter
	// snapshots, if true, says that a change to one key sends the results of all.
	snapshots *bool
	// now is the clock of an operator that keeps one.
	now *batch.Time
}

func hasKeys(n *plan.Node) bool {
	return n.Aggregate != nil && n.Aggregate.Phase != plan.Partial && len(n.Aggregate.Keys) > 0 ||
		n.Rank != nil && len(n.Rank.Partition) > 0 || n.Over != nil && len(n.Over.Partition) > 0 || n.Join != nil && len(n.Join.LeftKeys) > 0
}

// stage builds a node that has keys.
func (c *compiler) stage(n *plan.Node, in []stream) (stream, error) {
	s := &stage{home: c.keyed, whole: &undivided{inputs: make([]operator.Operator, len(in))}, meter: meter{memory: c.env.Memory}, now: batch.MinTime}
	for i := range in {
		*in[i].next, in[i].next = &branch{s, i}, &s.whole.inputs[i]
		s.inTypes = append(s.inTypes, in[i].types)
	}
	out, err := c.build(n, in)
	if err != nil {
		return out, err
	}
	if s.types = out.types; c.chain != nil {
		s.part = len(c.chain.parts) - 1
	}
	s.study()
	c.keyed.stages = append(c.keyed.stages, s)
	return out.then((*stageExit)(s), &s.link, out.types), nil
}

// study notes what the stage needs to know of its operator.
func (s *stage) study() {
	w := s.whole
	switch op := w.inputs[0].(type) {
	case *aggregate:
		s.kind, s.keyers, s.byWindow, w.meter, w.snapshots = "aggregate", []keyer{op.keyer}, true, &op.meter, &op.snapshots
	case *sessions:
		s.kind, s.keyers, s.order, s.sessions, w.meter = "sessions", []keyer{op.keyer}, ordering{{Column: 1}}, true, &op.meter
	case *rank:
		s.kind, s.keyers, s.byWindow, w.meter, w.snapshots = "rank", []keyer{op.keyer}, true, &op.meter, &op.snapshots
	case *over:
		s.kind, s.keyers, s.order, w.meter = "over", []keyer{op.keyer}, op.order, &op.meter
	case *process:
		s.kind, s.keyers, s.order, s.apart, w.meter = op.plan.Name, []keyer{op.keyer}, op.order, op.size > 0, &op.meter
	case *branch:
		var p *pairer
		switch j := op.to.(type) {
		case *windowJoin:
			s.kind, s.byWindow, p = "window join", true, &j.pairer
		case *streamJoin:
			s.kind, p = "join", &j.pairer
		}
		s.keyers, w.meter, w.now = []keyer{p.keyers[left], p.keyers[right]}, &p.meter, &p.progress.now
	}
}

func (s *stage) indivisible() bool {
	return s.whole != nil && s.whole.snapshots != nil && *s.whole.snapshots
}

var clockStart = time.Now()

// stopwatch is for statistics only.
func stopwatch() time.Duration { return time.Since(clockStart) }

func (s *stage) push(input int, b *batch.Batch) error {
	s.used, s.rowsIn = true, s.rowsIn+int64(b.Len())
	if s.whole == nil {
		return s.scatter(input, b)
	}
	s.useful -= stopwatch()
	err := s.whole.inputs[input].Push(b)
	s.useful += stopwatch()
	return err
}

func (s *stage) advance(input int, p operator.Progress) error {
	s.used, s.now = true, max(s.now, p.Now)
	if s.whole == nil {
		return s.advanceMembers(input, p)
	}
	s.useful -= stopwatch()
	err := s.whole.inputs[input].Advance(p)
	s.useful += stopwatch()
	return err
}

// stageExit takes the output of a whole operator, and stops its clock meanwhile.
type stageExit stage

func (s *stageExit) Push(b *batch.Batch) error {
	s.useful, s.rowsOut = s.useful+stopwatch(), s.rowsOut+int64(b.Len())
	err := s.out.Push(b)
	s.useful -= stopwatch()
	return err
}

func (s *stageExit) Advance(p operator.Progress) error {
	s.useful += stopwatch()
	err := s.out.Advance(p)
	s.useful -= stopwatch()
	return err
}

// seat makes these the members, which have all key groups between them.
func (s *stage) seat(members []*member) {
	if s.members = members; s.groupRows == nil {
		s.groupRows, s.merged = new([operator.KeyGroups]int64), batch.New(s.types)
	}
	for i, m := range members {
		for group := range operator.KeyGroups {
			if m.Groups.Has(group) {
				s.ownerOf[group] = uint8(i)
			}
		}
	}
}

// dropWhole leaves the operator to the collector, which takes no time here however much it holds.
func (s *stage) dropWhole() {
	_ = s.whole.meter.set(0) // Giving back never fails.
	if s.whole = nil; s.home.chain == nil {
		return
	}
	p := &s.home.parts[s.part]
	p.store = emptyStore{}
	for i, number := range p.numbers {
		p.numbers[i] = new(*number)
	}
}

// emptyStore is that of an operator whose keys have all gone to instances.
type emptyStore struct{}

func (emptyStore) size() (int, bool)                     { return 0, false }
func (emptyStore) save(*deltaWriter)                     {}
func (emptyStore) sweep(*deltaWriter) bool               { return true }
func (emptyStore) restore(recordTag, *deltaReader) error { return errDamaged }
func (emptyStore) settle() error                         { return nil }
func (emptyStore) discard() error                        { return nil }

// charge counts the state of all members, wherever they run, since it all comes
// back to the home if one of them is lost.
func (s *stage) charge() error {
	bytes := 0
	for _, m := range s.members {
		bytes += m.bytes
	}
	return s.meter.set(bytes)
}

func (s *stage) stats() operator.KeyedStats {
	stats := operator.KeyedStats{Kind: s.kind, Indivisible: s.indivisible(), RowsIn: s.rowsIn, RowsOut: s.rowsOut, Useful: s.useful, Shipping: s.shipping}
	if s.home.chain != nil {
		// Writing its checkpoints is work that goes with an operator.
		stats.Useful += s.home.parts[s.part].saving
	}
	if s.whole != nil {
		stats.Instances = []operator.InstanceStats{{Placement: operator.Placement{Groups: operator.AllGroups()}, Bytes: int64(s.whole.meter.bytes)}}
		return stats
	}
	stats.GroupRows = *s.groupRows
	for _, m := range s.members {
		stats.Instances = append(stats.Instances, operator.InstanceStats{Placement: m.Placement, Bytes: int64(m.bytes)})
	}
	return stats
}
