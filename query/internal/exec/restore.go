package exec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

var errDamaged = fmt.Errorf("a checkpoint of the query's state is %w", shard.ErrDamaged)

const otherPlan = "the saved state is that of another plan"

func (c *chain) Restore(delta []byte, keep operator.Groups) error {
	if c.phase == started {
		return errors.New("state cannot be restored to a query that has started")
	}
	body, needed, err := openDelta(delta)
	if err != nil {
		return err
	}
	r := &c.reader
	r.begin(body, keep)
	defer r.end()
	flags, number := r.Byte(), r.Uint()
	if r.Err() != nil || flags > lapBegins|lapEnds || number == 0 {
		return errDamaged
	}
	if err := c.follow(number, flags&lapBegins != 0); err != nil || c.phase == seeking {
		return err
	}
	if err := c.restoreChanges(r); err != nil {
		return err
	}
	if c.phase == filling && r.Len() > 0 {
		for i := range c.parts {
			if err := c.parts[i].readRecords(r); err != nil {
				return err
			}
		}
	}
	if flags&lapEnds != 0 {
		c.phase = complete
	}
	if c.phase == complete {
		err = c.eachStore(store.settle)
	}
	c.needed = needed
	c.markSaved()
	return err
}

// openDelta checks a delta, and returns what lies between its version and its trailer.
func openDelta(delta []byte) (body []byte, needed deltas, err error) {
	if len(delta) > 0 && delta[0] > deltaVersion {
		return nil, needed, fmt.Errorf("the query's saved state has version %d, and this node reads up to version %d: "+
			"upgrade this node", delta[0], deltaVersion)
	}
	end := len(delta) - trailerBytes
	if end < 1 || delta[0] == 0 || crc32.Checksum(delta[:end+12], castagnoli) != binary.LittleEndian.Uint32(delta[end+12:]) {
		return nil, needed, errDamaged
	}
	count, cost := binary.LittleEndian.Uint32(delta[end:]), binary.LittleEndian.Uint64(delta[end+4:])
	return delta[1:end], deltas{int(count), int(min(cost, 1<<60))}, nil
}

// follow moves on to the delta with this number.
func (c *chain) follow(number uint64, beginsLap bool) error {
	last := c.number
	c.number = number
	switch next := number == last+1; {
	case c.phase == complete && next:
	case beginsLap:
		// A lap that was under way is one that its writer gave up.
		c.phase = filling
		return c.eachStore(store.discard)
	case c.phase == blank || c.phase == seeking:
		c.phase = seeking
	case !next:
		return fmt.Errorf("checkpoint %d of the query's state cannot follow checkpoint %d", number, last)
	}
	return nil
}

func (c *chain) restoreChanges(r *deltaReader) error {
	if n := r.Uint(); n != uint64(len(c.parts)) {
		return fmt.Errorf("%s, with %d steps that keep state and not %d: drop the query and create it again", otherPlan, n, len(c.parts))
	}
	for i := range c.parts {
		p, head := &c.parts[i], r.Take(partHeadBytes)
		if head == nil {
			return errDamaged
		}
		// The steps between the last state and the output may be replaced.
		if partKind(head[0]) != p.kind || p.kind != finishPart && binary.LittleEndian.Uint32(head[1:]) != p.signature {
			return fmt.Errorf("%s, which differs at step %d (%s): drop the query and create it again", otherPlan, i+1, partNames[p.kind])
		}
		if p.readPosition(&r.Reader); r.Err() != nil {
			return errDamaged
		}
		if err := p.readRecords(r); err != nil {
			return err
		}
	}
	return nil
}

func (p *part) readRecords(r *deltaReader) error {
	if p.store == nil {
		return nil
	}
	keep := r.keep
	if p.elsewhere {
		r.keep = operator.Groups{}
	}
	err := r.records(p.store)
	r.keep = keep
	return err
}

func (p *part) readPosition(r *wire.Reader) {
	for _, number := range p.numbers {
		if *number = r.Int(); p.kind == limitPart && *number < 0 {
			r.Fail()
		}
	}
	for _, flag := range p.flags {
		*flag = r.Bool()
	}
}

func (c *chain) eachStore(do func(store) error) error {
	for i := range c.parts {
		if s := c.parts[i].store; s != nil {
			if err := do(s); err != nil {
				return err
			}
		}
	}
	return nil
}
