package replica

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

// The stamp has the least key there is. All others lie in [firstKey, endKey).
var (
	stampKey = []byte{0}
	firstKey = []byte{0, 0}
	endKey   = bytes.Repeat([]byte{0xff}, 257)
)

// stamp names a mirrored commit. An owner and its backup hold the same if they bear the same stamp.
type stamp struct{ epoch, number uint64 }

func (s stamp) after(other stamp) bool {
	return cmp.Or(cmp.Compare(s.epoch, other.epoch), cmp.Compare(s.number, other.number)) > 0
}

// disk is this node's copy of a unit.
type disk struct {
	shard shard.Shard
	// stamp is what the shard will bear once nothing is being written.
	stamp   stamp
	writing int
	// quiet, if set, runs once when nothing is being written.
	quiet func()
}

func openDisk(store *storage.Store, name string) (*disk, error) {
	local, err := store.Shard(name)
	if err != nil {
		return nil, err
	}
	d := &disk{shard: local}
	value, found, err := local.Get(stampKey)
	if err != nil {
		return nil, err
	}
	if found {
		r := wire.NewReader(value)
		if d.stamp = (stamp{r.Uint(), r.Uint()}); r.Err() != nil {
			return nil, fmt.Errorf("the stamp of %s is %w", name, shard.ErrDamaged)
		}
	}
	return d, nil
}

// stamped returns a copy of b that also sets the stamp.
func (d *disk) stamped(b shard.Batch, s stamp) shard.Batch {
	d.stamp = s
	return append(slices.Clip(b), shard.Write{Key: stampKey, Value: wire.AppendUint(wire.AppendUint(nil, s.epoch), s.number)})
}

func (d *disk) trouble() error {
	if d.writing == 0 {
		return nil
	}
	return d.shard.Trouble()
}

func (d *disk) whenQuiet(f func()) {
	if d.writing > 0 {
		d.quiet = f
		return
	}
	f()
}

// write commits to the local copy, and then calls landed with the lock held.
func (k *Keeper) write(u *unit, b shard.Batch, landed func()) {
	d := u.disk
	d.writing++
	d.shard.Commit(b, func(err error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if d.writing--; u.disk != d {
			return
		}
		if err != nil {
			u.reported = false
			k.spoil(u, err)
			return
		}
		landed()
		if quiet := d.quiet; quiet != nil && d.writing == 0 {
			d.quiet = nil
			quiet()
		}
	})
}

// reader reads a local copy without its stamp, until the copy may be put to other use.
type reader struct {
	from  shard.Reader
	ended atomic.Bool
	// damaged, if set, hears of damage.
	damaged func(error)
}

// check comes after a read, and so covers all of it.
func (r *reader) check(err error) error {
	if r.ended.Load() {
		return shard.ErrClosed
	}
	if r.damaged != nil && errors.Is(err, shard.ErrDamaged) {
		r.damaged(err)
	}
	return err
}

func pastStamp(from []byte) []byte {
	if bytes.Compare(from, firstKey) < 0 {
		return firstKey
	}
	return from
}

func (r *reader) Get(key []byte) ([]byte, bool, error) {
	value, found, err := r.from.Get(key)
	if err = r.check(err); err != nil || bytes.Equal(key, stampKey) {
		return nil, false, err
	}
	return value, found, nil
}

func (r *reader) Scan(from, until []byte, visit func(key, value []byte) bool) error {
	return r.check(r.from.Scan(pastStamp(from), until, func(key, value []byte) bool {
		return !r.ended.Load() && visit(key, value)
	}))
}

func (r *reader) Last(from, until []byte) ([]byte, error) {
	key, err := r.from.Last(pastStamp(from), until)
	if err = r.check(err); err != nil {
		return nil, err
	}
	return key, nil
}
