package runtime

import (
	"testing"
	"testing/synctest"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/shard/shardtest"
	"github.com/weir-stream/weir/node/internal/connector"
)

func TestAnOutletSavesItsFirstRowWhileAnotherSaveIsUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := &shardtest.Memory{}
		spec := OutletSpec{Shard: disk, Quota: &Quota{Limit: 1 << 20}}
		o, _ := NewOutlet(spec)
		disk.Stall(shard.ErrDamaged)
		o.Tend()
		first := o.claim(&Cursor{}, &connector.Input{})
		disk.Stall(nil)
		synctest.Wait()

		spec.Shard = disk.Crash()
		if o, err := NewOutlet(spec); err != nil || o.backlog.origin.lineage != first.lineage {
			t.Errorf("after a crash it would begin at the table's head (%v)", err)
		}
	})
}
