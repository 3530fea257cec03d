package connector

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

// An idempotency key is kept for keyLife, unless mostKeys have come since.
const (
	keyLife  = 24 * 60 * batch.Minute
	mostKeys = 1_000_000
	// mostExpired is how many keys one call of Keep removes.
	mostExpired = 100_000
)

type digest [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

func receiptKey(key digest) []byte { return append([]byte{shard.Receipts, 0}, key[:]...) }

func orderKey(number uint64) []byte {
	return append([]byte{shard.Receipts}, shard.Key(1, number)...)
}

// claim is the right of one request to use a key, until it is refused or its commit ends.
type claim struct {
	key, body digest
	released  chan struct{}
}

// receipts is what memory holds of the idempotency keys. The Input's mutex guards it.
type receipts struct {
	claims map[digest]*claim
	// Those in the shard are numbered from first up to next, and at most most are kept.
	first, next, most uint64
	// expires is a time before which none is too old.
	expires batch.Time
}

func (r *receipts) open(s shard.Reader) error {
	r.claims, r.most = map[digest]*claim{}, mostKeys
	last, err := s.Last(orderKey(0), orderKey(highestCount))
	if last != nil {
		r.next = shard.Number(last) + 1
	}
	return err
}

func (r *receipts) tooMany() bool { return r.next-r.first > r.most }

func (r *receipts) add(writes *shard.Batch, c *commit) {
	writes.Put(receiptKey(c.claim.key), append(appendCounts([]byte{logVersion}, c.rows), c.claim.body[:]...))
	writes.Put(orderKey(r.next), append(appendCounts([]byte{logVersion}, int64(c.arrived)), c.claim.key[:]...))
	r.next++
}

// readEntry reads either value that add writes.
func readEntry(value []byte) (int64, digest, error) {
	const what = "an idempotency key"
	value, err := payloadOf(value, what)
	if err != nil {
		return 0, digest{}, err
	}
	from := wire.NewReader(value)
	number := readCount(from)
	if from.Err() != nil || from.Len() != len(digest{}) {
		return 0, digest{}, damaged(what)
	}
	return number, digest(from.Take(from.Len())), nil
}

// expire adds the removal of the keys that are too old or too many, and moves r past them.
func (r *receipts) expire(s shard.Reader, writes *shard.Batch, now batch.Time) error {
	if r.first == r.next || (now < r.expires && !r.tooMany()) {
		return nil
	}
	from, removed := r.first, 0
	var unread error
	err := s.Scan(orderKey(from), orderKey(r.next), func(key, value []byte) bool {
		arrived, used, err := readEntry(value)
		if unread = err; err != nil {
			return false
		}
		r.first, r.expires = shard.Number(key), batch.Time(arrived).Add(keyLife)
		if now < r.expires && !r.tooMany() {
			return false
		}
		writes.Delete(receiptKey(used))
		r.first++
		removed++
		return removed < mostExpired
	})
	if removed > 0 {
		writes.DeleteRange(orderKey(from), orderKey(r.first))
	}
	if err != nil {
		return err
	}
	return unread
}

// claimKey returns a claim if the request's key is new, and otherwise the answer to the request.
func (in *Input) claimKey(ctx context.Context, request Request) (*claim, Receipt, error) {
	mine := &claim{digestOf([]byte(request.Key)), digestOf(request.Body), make(chan struct{})}
	for {
		in.mutex.Lock()
		other, ended := in.receipts.claims[mine.key], in.ended
		if other == nil && ended == nil {
			in.receipts.claims[mine.key] = mine
		}
		in.mutex.Unlock()
		if ended != nil {
			return nil, Receipt{}, in.unavailable(ended)
		}
		if other == nil {
			break
		}
		select {
		case <-other.released:
		case <-ctx.Done():
			return nil, Receipt{}, in.unknown(context.Cause(ctx))
		}
	}
	// No commit with the key is under way, so what the shard shows of it is durable.
	value, found, err := in.shard.Get(receiptKey(mine.key))
	if err == nil && !found {
		return mine, Receipt{}, nil
	}
	in.release(mine)
	var rows int64
	var body digest
	if err == nil {
		rows, body, err = readEntry(value)
	}
	switch {
	case errors.Is(err, shard.ErrClosed):
		return nil, Receipt{}, in.unavailable(err)
	case err != nil:
		return nil, Receipt{}, in.unreadable(err)
	case body != mine.body:
		return nil, Receipt{}, refuse(ErrKeyReused, "table %s has had other rows under the Idempotency-Key %s; give each new request its own key",
			in.name, format.Quote(request.Key))
	}
	return nil, Receipt{Rows: rows, Duplicate: true}, nil
}

func (in *Input) release(c *claim) {
	if c != nil {
		in.mutex.Lock()
		defer in.mutex.Unlock()
		delete(in.receipts.claims, c.key)
		close(c.released)
	}
}
