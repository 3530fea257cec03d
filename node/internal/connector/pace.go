package connector

import "github.com/weir-stream/weir/internal/batch"

// pace is the timetable of a paced reader: the rows of each second are spread evenly over it.
type pace struct {
	origin batch.Time
	rate   schedule
	// next is the position of the first row that has been neither framed nor skipped.
	next int64
}

func newPace(rate schedule, start Start, resume *place) pace {
	if resume != nil {
		return pace{origin: resume.origin, rate: rate, next: resume.row}
	}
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
	current := p.rate.at(elapsed / second)
	return current.first + (elapsed%second*current.rate+second-1)/second
}

// due returns how many rows the next block may hold by now.
func (p *pace) due(now batch.Time, most int) int {
	current := p.rate.holding(p.next)
	return int(max(0, min(p.before(now.Add(1)), current.first+current.rate, p.next+int64(most))-p.next))
}

func (p *pace) stamp(block *Block, rows int) {
	block.First, block.Rows, block.CanWait, block.timing = p.next, rows, false, p.timing()
	block.runs = nil
	p.next += int64(rows)
}

// timing is that of a block which begins at the next row.
func (p *pace) timing() timing {
	current := p.rate.holding(p.next)
	return timing{p.origin.Add(batch.Duration(current.second) * batch.Second), current.rate, p.next - current.first}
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
	return min(now, p.timing().of(0))
}
