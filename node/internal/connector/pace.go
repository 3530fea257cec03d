package connector

import "github.com/weir-stream/weir/internal/batch"

// pace is the timetable of a paced reader: row i is due at origin + i/rate.
type pace struct {
	origin batch.Time
	rate   int64
	// next is the position of the first row that has been neither framed nor skipped.
	next int64
}

func newPace(rate int64, start Start) pace {
	p := pace{origin: start.Origin, rate: rate}
	p.next = p.before(start.From)
	return p
}

// before returns how many rows are due before t.
func (p *pace) before(t batch.Time) int64 {
	if t <= p.origin {
		return 0
	}
	const second = int64(batch.Second)
	elapsed := int64(min(t, batch.LastTimestamp) - p.origin)
	seconds := min(elapsed/second, 1<<62/p.rate)
	return seconds*p.rate + (elapsed%second*p.rate+second-1)/second
}

// due returns how many rows the next block may hold by now.
func (p *pace) due(now batch.Time, most int) int {
	endOfSecond := (p.next/p.rate + 1) * p.rate
	return int(max(0, min(p.before(now.Add(1)), endOfSecond, p.next+int64(most))-p.next))
}

func (p *pace) stamp(block *Block, rows int) {
	block.First, block.Rows, block.CanWait, block.arrived, block.rate = p.next, rows, false, p.origin, p.rate
	p.next += int64(rows)
}

// skipTo moves on to a position, and returns how many rows that passed over.
func (p *pace) skipTo(position int64) int64 {
	skipped := max(0, position-p.next)
	p.next += skipped
	return skipped
}

// through is Reader.Through for a table that ends at the given position.
func (p *pace) through(now batch.Time, end int64) batch.Time {
	if p.next >= end {
		return now
	}
	next := Block{First: p.next, arrived: p.origin, rate: p.rate}
	return min(now, next.Arrival(0))
}
