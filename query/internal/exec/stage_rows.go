package exec

import (
	"cmp"
	"slices"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query/internal/exec/state"
)

// scatter sends each row to the member that has its key. It waits only for one that is far behind.
func (s *stage) scatter(input int, b *batch.Batch) error {
	began, sent := stopwatch(), false
	for rows := range slices.Chunk(state.Selected(b), emitRows) {
		s.route(&s.keyers[input], b, rows)
		for _, m := range s.members {
			if len(m.rows) == 0 {
				continue
			}
			s.share = *b
			s.share.Selection, m.rows = m.rows, m.rows[:0]
			if m.request = wire.AppendBatch(append(m.request, pushRequest, byte(input)), &s.share); len(m.request) >= requestBytes {
				m.flush()
				sent = true
			}
		}
	}
	s.shipping += stopwatch() - began
	if !sent {
		return nil
	}
	return s.collect((*member).hasRoom)
}

// route adds rows to those of their members, by the hash that a restore uses.
func (s *stage) route(k *keyer, b *batch.Batch, rows []int32) {
	if k.read(b, rows) != nil {
		// A key that cannot be computed is no error if its row is late, which any member can tell.
		if half := len(rows) / 2; half > 0 {
			s.route(k, b, rows[:half])
			s.route(k, b, rows[half:])
		} else {
			s.members[0].rows = append(s.members[0].rows, rows...)
		}
		return
	}
	s.hashes = seedHashes(s.hashes, len(rows))
	for _, column := range k.operands {
		absorbColumn(s.hashes, column, true)
	}
	for i, hash := range s.hashes {
		group := keyGroup(hash)
		m := s.members[s.ownerOf[group]]
		m.rows = append(m.rows, rows[i])
		s.groupRows[group]++
	}
}

func (s *stage) drain() error {
	if !slices.ContainsFunc(s.members, func(m *member) bool { return len(m.request) > 0 || !m.idle() || m.hasOutput() }) {
		return nil
	}
	for _, m := range s.members {
		m.flush()
	}
	return s.collect((*member).idle)
}

// collect passes output on as it comes, until a condition holds for every member.
func (s *stage) collect(until func(*member) bool) error {
	for {
		done, progressed := true, false
		for _, m := range s.members {
			b, err := s.head(m)
			if err == nil && b != nil {
				m.decoded, progressed = false, true
				err = s.emit(b)
			}
			if err != nil {
				return err
			}
			done = done && until(m)
		}
		if progressed {
			continue
		}
		if done {
			return s.charge()
		}
		if err := s.home.env.Crew.Await(); err != nil {
			return err
		}
	}
}

func (s *stage) emit(b *batch.Batch) error {
	s.rowsOut += int64(b.Len())
	return s.out.Push(b)
}

// head returns a member's next batch of output, or nil if none has come.
func (s *stage) head(m *member) (*batch.Batch, error) {
	if err := m.listen(s); err != nil {
		return nil, err
	}
	if !m.decoded && len(m.output) > 0 {
		began, r := stopwatch(), wire.NewReader(m.output[0])
		m.outputBytes -= len(m.output[0])
		m.output[0] = nil
		m.output, m.decoded, m.row = dropFirst(m.output), true, 0
		if r.Batch(m.batch); r.Err() != nil {
			return nil, errBadMessage
		}
		s.shipping += stopwatch() - began
	}
	if !m.decoded {
		return nil, nil
	}
	return m.batch, nil
}

func (s *stage) advanceMembers(input int, p operator.Progress) (err error) {
	for _, m := range s.members {
		m.request = appendProgress(append(m.request, advanceRequest, byte(input)), p)
		m.flush()
	}
	switch {
	case s.byWindow || len(s.members) == 1:
		err = s.mergeBatches()
	case s.order != nil:
		err = s.mergeRows()
	default:
		err = s.collect((*member).idle)
	}
	if err = cmp.Or(err, s.charge()); err != nil {
		return err
	}
	// What an operator passes on does not depend on its keys.
	return s.out.Advance(s.members[0].progress)
}
