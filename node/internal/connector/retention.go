package connector

import (
	"cmp"
	"math"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/size"
)

// retention is how long a log keeps rows that nobody needs, and how large it may grow.
type retention struct {
	age   batch.Duration
	bytes int64
}

func (t *Table) configureHTTP(o *options) {
	if !t.env.Node {
		o.fail("connector", "an http table needs a node to take its requests; start one with weir node, and create the table there")
	}
	if len(t.spec.Columns) == 0 {
		o.fail("connector", "an http table needs declared columns, as in CREATE TABLE %s (id BIGINT, ts TIMESTAMP)", t.name)
	}
	t.configureRetention(o)
}

func (t *Table) configureRetention(o *options) {
	const leastBytes = 1 << 10
	age, err := format.ParseDuration(cmp.Or(o.text("retention"), "10m"))
	if err != nil || age < 0 {
		o.refuse("retention", "a time such as '90s', '10m' or '7d'")
	}
	bytes, err := size.Parse(cmp.Or(o.text("retention_size"), "1GB"))
	if err != nil || bytes < leastBytes {
		o.refuse("retention_size", "a size of at least 1KB, such as '500MB' or '10GB'")
	}
	t.retention = retention{batch.Duration(age.Microseconds()), bytes}
}

// trimming is what Keep leaves for later. The Input's mutex guards it.
type trimming struct {
	// held says that a reader which may not shed needs the log from heldFrom, in bytes.
	held     bool
	heldFrom int64
	// busy says that a trim is being committed.
	busy   bool
	failed error
	// A reader whose numbers ran ahead of the log's has, until it reaches
	// aheadUntil, not got beyond aheadFrom for certain.
	aheadFrom, aheadUntil int64
}

// inLog returns a row of the log that a reader with the given next row has reached.
func (t *trimming) inLog(row int64) int64 {
	if row < t.aheadUntil {
		return min(row, t.aheadFrom)
	}
	return row
}

// Keep trims the log, and should be called about once a second. needed is the
// lowest row that any reader may yet read or resume at, and exact the lowest for
// those that may not shed; each is math.MaxInt64 if there is none. Until the first
// call, every row counts as needed by a reader that may not shed.
func (in *Input) Keep(needed, exact int64) {
	in.keeping.Lock()
	defer in.keeping.Unlock()
	in.mutex.Lock()
	tail, head, limits, keys, was, ended := in.tail, in.head, in.retention, in.receipts, in.trimming, in.ended
	needed, exact = was.inLog(min(needed, exact)), was.inLog(exact)
	in.forget(needed)
	in.mutex.Unlock()
	if ended != nil {
		return
	}

	var writes shard.Batch
	newTail := tail
	held, err := in.atOrBefore(tail, head, exact)
	if err == nil && !was.busy {
		if newTail, err = in.trimTo(tail, head, held, needed, limits); err != nil {
			newTail = tail
		}
		err = cmp.Or(err, keys.expire(in.shard, &writes, in.clock()))
	}
	if newTail != tail {
		writes.DeleteRange(shard.Key(shard.Blocks, uint64(tail.row)), keyAfter(newTail.row))
		putTail(&writes, newTail)
	}

	// The tail moves first, so that readers do not take the missing records for damage.
	in.mutex.Lock()
	in.tail, in.receipts.first, in.receipts.expires = newTail, keys.first, keys.expires
	in.trimming.held, in.trimming.heldFrom, in.trimming.failed = exact != math.MaxInt64, held.bytes, err
	in.trimming.busy = in.trimming.busy || len(writes) > 0
	in.forget(newTail.row)
	in.mutex.Unlock()
	if len(writes) > 0 {
		in.shard.Commit(writes, func(err error) {
			if err != nil {
				in.end(err)
			}
			in.mutex.Lock()
			defer in.mutex.Unlock()
			in.trimming.busy = false
		})
	}
}

// trimTo returns where the log should begin, which is never beyond held.
func (in *Input) trimTo(tail, head, held boundary, needed int64, limits retention) (boundary, error) {
	free, err := in.atOrBefore(tail, held, needed)
	if err == nil && in.shard.Room() == nil {
		oldest := in.clock().Add(-limits.age)
		free, _, err = in.search(tail, free, func(b boundary) bool { return b.arrived <= oldest })
	}
	if err != nil {
		return tail, err
	}
	_, fits, err := in.search(free, held, func(b boundary) bool { return head.bytes-b.bytes > limits.bytes })
	return fits, err
}

// HoldsMoreThan reports whether the log has more than so many bytes from a row on.
func (in *Input) HoldsMoreThan(bytes, row int64) bool {
	in.keeping.Lock()
	defer in.keeping.Unlock()
	in.mutex.Lock()
	tail, head, row := in.tail, in.head, in.trimming.inLog(row)
	in.mutex.Unlock()
	if head.bytes-tail.bytes <= bytes {
		return false
	}
	from, err := in.atOrBefore(tail, head, row)
	return err == nil && head.bytes-from.bytes > bytes
}
