package results

import (
	"math"
	"time"

	"github.com/weir-stream/weir/internal/shard"
)

const (
	// A log is trimmed to its limits once it is over one by this part of it.
	slack = 8
	// crampedBytes is the size down to which a log halves at each Tidy while its shard has no room.
	crampedBytes = 64 << 10
)

// trimmer remembers enough of the last search to know when another is of use.
type trimmer struct {
	// since is a time before which no entry that is kept was staged.
	since int64
	last  search
}

// search is for the entries up to row bound that have bytes or more after them.
type search struct {
	head         point
	bound, bytes int64
}

// Tidy trims the log, and has the sink sync and record how far it has come.
// It is to be called every few seconds, and waits for no commit and no sink.
func (l *Log) Tidy(now time.Time) {
	l.tidying.Lock()
	defer l.tidying.Unlock()
	l.mu.Lock()
	l.evict(func(e entry) bool { return e.at < now.Add(-cacheFor).UnixNano() })
	floor, s := l.floor, search{head: l.head, bound: l.head.seq}
	if p := l.progress; p != nil && p.stage != finished {
		s.bound = p.seq
	}
	if d := l.delivery; d != nil && !d.over && s.bound < l.head.seq {
		d.syncWanted = true
		l.signal()
	}
	closed := l.closed
	l.mu.Unlock()
	if !closed && s.bound > floor.seq {
		l.trim(now, floor, s)
	}
}

func (l *Log) trim(now time.Time, floor point, s search) {
	size := s.head.bytes - floor.bytes
	if s.bytes = l.keep.Bytes; s.bytes <= 0 {
		s.bytes = math.MaxInt64
	}
	if size > crampedBytes && l.shard.Room() != nil {
		s.bytes = min(s.bytes, size/2)
	}
	var cutoff int64
	if l.keep.For > 0 {
		cutoff = now.Add(-l.keep.For.Std()).UnixNano()
	}
	tooLarge := size-s.bytes > s.bytes/slack && s != l.trimmer.last
	tooOld := cutoff-l.trimmer.since > int64(l.keep.For.Std()/slack)
	if !tooLarge && !tooOld {
		return
	}
	cut, err := l.lastWhere(floor, s.bound, func(p point) bool {
		return p.at < cutoff || p.at < s.head.at && s.head.bytes-p.bytes >= s.bytes
	})
	if err != nil {
		return // The query's own commits report a shard that fails.
	}
	if l.trimmer.last = s; cut.seq < s.bound {
		l.trimmer.since = cutoff
	}
	if cut == floor {
		return
	}
	l.mu.Lock()
	l.floor = cut
	l.mu.Unlock()
	var b shard.Batch
	b.DeleteRange(keyAfter(floor.seq), keyAfter(cut.seq))
	b.Put(floorKey, append([]byte{version}, cut.key()...))
	l.shard.Commit(b, nil)
}

// lastWhere bisects the entries after from and up to row bound, for the last
// that is stale. It returns from if none is.
func (l *Log) lastWhere(from point, bound int64, stale func(point) bool) (point, error) {
	for low, high := from.seq, bound; low < high; {
		middle := high - (high-low)/2
		key, err := l.shard.Last(keyAfter(low), keyAfter(middle))
		if err != nil {
			return from, err
		}
		if key == nil {
			low = middle
			continue
		}
		switch p, err := pointOf(key); {
		case err != nil:
			return from, err
		case stale(p):
			from, low = p, middle
		default:
			high = p.seq - 1
		}
	}
	return from, nil
}
