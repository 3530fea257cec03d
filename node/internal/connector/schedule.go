package connector

import (
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/format"
)

// The limits on a schedule.
const (
	mostStages   = 64
	longestStage = 24 * time.Hour
)

// schedule says how many rows are due in each second. Its stages repeat for ever.
// The zero schedule is that of a table which is not paced.
type schedule struct {
	stages []stage
	// seconds and rows are those of one cycle.
	seconds, rows int64
}

type stage struct{ rate, seconds int64 }

// slot is one second of a schedule, and the positions from first that are due in it.
type slot struct{ second, first, rate int64 }

func steady(rate int64) (s schedule) {
	s.add(stage{rate, 1})
	return s
}

func (s *schedule) add(next stage) {
	s.stages = append(s.stages, next)
	s.seconds += next.seconds
	s.rows += next.seconds * next.rate
}

func (s *schedule) paced() bool { return s.rows > 0 }

// at returns the slot of a second, counted from 0.
func (s *schedule) at(second int64) slot {
	first, left := min(second/s.seconds, 1<<62/s.rows)*s.rows, second%s.seconds
	i := 0
	for ; left >= s.stages[i].seconds; i++ {
		first += s.stages[i].seconds * s.stages[i].rate
		left -= s.stages[i].seconds
	}
	return slot{second, first + left*s.stages[i].rate, s.stages[i].rate}
}

// holding returns the slot in which a position is due.
func (s *schedule) holding(position int64) slot {
	second, left := position/s.rows*s.seconds, position%s.rows
	i := 0
	for ; left >= s.stages[i].seconds*s.stages[i].rate; i++ {
		second += s.stages[i].seconds
		left -= s.stages[i].seconds * s.stages[i].rate
	}
	rate := s.stages[i].rate
	return slot{second + left/rate, position - left%rate, rate}
}

// schedule reads the option rate: a number, or stages such as '1000 for 10s, 10000 for 2s'.
func (o *options) schedule() (s schedule) {
	text := strings.ToLower(o.text("rate"))
	if !strings.Contains(text, "for") {
		if rate := o.number("rate", 1, highestRate); rate > 0 {
			return steady(rate)
		}
		return s
	}
	for part := range strings.SplitSeq(text, ",") {
		rows, length, _ := strings.Cut(part, "for")
		rate, rateErr := strconv.ParseInt(strings.TrimSpace(rows), 10, 64)
		lasts, lengthErr := format.ParseDuration(strings.TrimSpace(length))
		switch {
		case rateErr != nil || rate < 1 || rate > highestRate:
			o.refuse("rate", "rates from 1 to "+strconv.Itoa(highestRate)+", as in '1000 for 10s, 10000 for 2s'")
		case lengthErr != nil || lasts < time.Second || lasts > longestStage || lasts%time.Second != 0:
			o.refuse("rate", "rates that each last whole seconds, from 1s to 24h, as in '1000 for 10s, 10000 for 2s'")
		case len(s.stages) == mostStages:
			o.refuse("rate", "at most "+strconv.Itoa(mostStages)+" rates")
		default:
			s.add(stage{rate, int64(lasts / time.Second)})
			continue
		}
		return schedule{}
	}
	return s
}
