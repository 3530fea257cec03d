package runtime

import (
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shard/shardtest"
)

func TestOnlyAnotherSitesUnsavedOutputGoesToDisk(t *testing.T) {
	for _, own := range []bool{false, true} {
		disk := &shardtest.Memory{}
		o, err := NewOutlet(OutletSpec{Shard: disk, Quota: &Quota{Limit: 1 << 30}, Own: own})
		if err != nil {
			t.Fatal(err)
		}
		if err := o.Connect(nil, func([]byte) {}); err != nil {
			t.Fatal(err)
		}
		o.cursor = &Cursor{}
		const size = spillBytes / 4
		for range 5 {
			o.send(o.cursor, parcel{messages: [][]byte{make([]byte, size)}, made: now(), expires: batch.MaxTime, place: new(newPlace())})
			o.credit(2*size, now())
		}
		o.mu.Lock()
		spilt, held := o.backlog.written > 0, o.backlog.held()
		o.mu.Unlock()
		if spilt == own || own && held >= spillBytes {
			t.Errorf("with Own %v: spilt is %v, and %d bytes are held", own, spilt, held)
		}
	}
}
