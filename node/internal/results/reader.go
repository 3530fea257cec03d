package results

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/wire"
)

// Head is the position of the next row that will be published.
const Head = -1

// GoneError says that rows which a reader asked for are no longer kept.
type GoneError struct{ From, Oldest int64 }

func (e *GoneError) Error() string {
	return fmt.Sprintf("results %d to %d are no longer kept: start from 0 for the oldest that is, and to miss none, read sooner, keep results for longer, or send them to a sink",
		e.From, e.Oldest-1)
}

// Reader reads a log in order. It holds up to two entries' worth of rows.
type Reader struct {
	log  *Log
	next int64
	// ahead holds entries that are yet to be read.
	ahead []entry
	// rest is what is left of the entry that ends at end, and starts with the row numbered first.
	rest  *wire.Reader
	first int64
	end   point

	batch *batch.Batch
	rows  []int32
}

// Recent returns the number of the first of the last count rows that are kept.
func (l *Log) Recent(count int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(l.head.seq-count, l.floor.seq) + 1
}

// NewReader starts at the row numbered from, at the oldest kept if that is 0, or
// at Head. The head of a log that has ended is its oldest row.
func (l *Log) NewReader(from int64) *Reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	if from == Head && (l.end == nil || l.closed) {
		from = l.head.seq + 1
	} else if from <= 0 {
		from = l.floor.seq + 1
	}
	return &Reader{log: l, next: from, rest: wire.NewReader(nil), batch: batch.New(batch.Types(l.columns))}
}

// Position returns the number of the next row, and a *GoneError if the log no longer keeps it.
func (r *Reader) Position() (int64, error) {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.next, r.gone()
}

func (r *Reader) gone() error {
	if r.next <= r.log.floor.seq {
		return &GoneError{r.next, r.log.floor.seq + 1}
	}
	return nil
}

// Next returns the next rows, valid until the next call, and the number of the
// batch's row 0. It calls idle before it waits.
func (r *Reader) Next(ctx context.Context, idle func() error) (b *batch.Batch, first int64, err error) {
	for {
		if b, first, err = r.poll(); b != nil || err != nil {
			return b, first, err
		}
		if err := idle(); err != nil {
			return nil, 0, err
		}
		if err := r.await(ctx); err != nil {
			return nil, 0, err
		}
	}
}

func (r *Reader) await(ctx context.Context) error {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for ctx.Err() == nil {
		isEOF := errors.Is(l.end, io.EOF)
		switch {
		case isEOF && r.next > l.staged.seq:
			return l.end
		case l.closed && (l.end == nil || isEOF):
			return errClosed
		case !l.closed && r.next <= l.head.seq:
			return nil
		case l.end != nil && !isEOF:
			return l.end
		}
		l.wait(ctx.Done())
	}
	return ctx.Err()
}

// poll is like Next, but returns no batch if it would have to wait.
func (r *Reader) poll() (b *batch.Batch, first int64, err error) {
	for {
		if r.rest.Len() == 0 {
			if err := r.fetch(); err != nil || len(r.ahead) == 0 {
				return nil, 0, err
			}
			if err := r.enter(); err != nil {
				return nil, 0, r.unreadable(err)
			}
		}
		r.rest.Batch(r.batch)
		first, r.first = r.first, r.first+int64(r.batch.Rows)
		if r.rest.Err() != nil || r.rest.Len() == 0 && r.first != r.end.seq+1 {
			return nil, 0, r.unreadable(errDamaged)
		}
		if r.first <= r.next {
			continue
		}
		if first < r.next {
			r.rows = r.rows[:0]
			for row := r.next; row < r.first; row++ {
				r.rows = append(r.rows, int32(row-first))
			}
			r.batch.Selection = r.rows
		}
		r.next = r.first
		return r.batch, first, nil
	}
}

func (r *Reader) enter() error {
	e := r.ahead[0]
	r.ahead[0], r.ahead = entry{}, r.ahead[1:]
	rest, err := readValue(e.data)
	if err != nil {
		return err
	}
	if r.rest, r.first, r.end = rest, rest.Int(), e.point; r.first > r.next || r.first < 1 {
		return errDamaged
	}
	return nil
}

// unreadable explains a failure, which a trim or a close under the reader may have caused.
func (r *Reader) unreadable(err error) error {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	switch gone := r.gone(); {
	case gone != nil:
		return gone
	case l.closed && l.end != nil && !errors.Is(l.end, io.EOF):
		return l.end
	case l.closed:
		return errClosed
	}
	return fmt.Errorf("cannot read the query's stored results from %d on: %w", r.next, err)
}

// fetch gets entries ahead, if there are none and any are published.
func (r *Reader) fetch() error {
	if len(r.ahead) > 0 {
		return nil
	}
	head, err := r.fetchCached()
	if err != nil || len(r.ahead) > 0 || r.next > head {
		return err
	}
	var size int64
	var malformed error
	err = r.log.shard.Scan(keyAfter(r.next-1), keyAfter(head), func(key, value []byte) bool {
		e := entry{data: value}
		e.point, malformed = pointOf(key)
		r.ahead, size = append(r.ahead, e), size+e.memory()
		return malformed == nil && size < entryBytes
	})
	switch {
	case malformed != nil, err == nil && len(r.ahead) == 0:
		return r.unreadable(errDamaged)
	case len(r.ahead) == 0:
		return r.unreadable(err)
	}
	return nil
}

// fetchCached gets the next entry if it is cached, and returns the last row that may be read.
func (r *Reader) fetchCached() (head int64, err error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0, nil
	}
	if err := r.gone(); err != nil {
		return 0, err
	}
	i := sort.Search(len(l.cache), func(i int) bool { return l.cache[i].seq >= r.next })
	if i < len(l.cache) && (i > 0 || wire.NewReader(l.cache[0].data[1:]).Int() <= r.next) {
		r.ahead = append(r.ahead, l.cache[i])
	}
	return l.head.seq, nil
}
