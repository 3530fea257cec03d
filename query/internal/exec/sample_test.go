package exec

import (
	"math"
	"testing"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

func hashOf(t batch.Type, v batch.Value) uint64 {
	column, h := &batch.Vector{Type: t}, columnHasher{columns: []int{0}}
	column.Append(v)
	return h.of([]*batch.Vector{column}, []int32{0}, true)[0]
}

// Sites must agree on these for as long as plan.KeyHash stays the same.
func TestKeyHashIsFixed(t *testing.T) {
	got := [...]uint64{hashOf(batch.Int, batch.Value{Int: -7}), hashOf(batch.Float, float(1.5)), hashOf(batch.Text, text("weir")), hashOf(batch.Int, null())}
	if want := [...]uint64{0x42274bfd9d35f061, 0xdc1952c35a8f87d1, 0x6955cc8610d88595, 0xf7df37edbfae9f6f}; got != want {
		t.Errorf("got %#x, want %#x", got, want)
	}
	for _, pair := range [][2]float64{{0, math.Copysign(0, -1)}, {math.NaN(), -math.NaN()}} {
		if hashOf(batch.Float, float(pair[0])) != hashOf(batch.Float, float(pair[1])) {
			t.Errorf("%v hash differently", pair)
		}
	}
}

func sampled(keys ...plan.Expr) plan.Node {
	return plan.Node{Sample: &plan.Sample{Hash: plan.KeyHash, Keys: keys}}
}

func TestWrongSamplesAreRefused(t *testing.T) {
	newer, salted := sampled(col(colID)), sampled(col(colID))
	newer.Sample.Hash++
	salted.Sample.Salt = &plan.Window{Kind: plan.Tumble, Size: 1, Time: colName}
	for want, root := range map[string]*plan.Node{
		"upgrade":        above(newer, read(0)),
		"be a TIMESTAMP": above(salted, read(0)),
		"needs a key":    above(sampled(), read(0)),
		"reads its":      above(sampled(col(0)), projected(read(0), col(0))),
		"is keyed":       read(0),
	} {
		f := fragmentOf(root)
		f.Scan.Keyed = true
		_, _, err := Fragment(&f, smallEnv(), discard{})
		expectError(t, err, want)
	}
}

func BenchmarkSample(b *testing.B) {
	for name, keep := range map[string]float64{"all": 1, "tenth": 0.1} {
		b.Run(name, func(b *testing.B) {
			f, env, rows := fragmentOf(above(sampled(col(colID)), read(0))), smallEnv(), batchOf(at(make([]batch.Time, emitRows)...)...)
			for i := range rows.Rows {
				rows.Columns[colID].Ints[i] = int64(i)
			}
			f.Scan.Keyed, env.Keep = true, keep
			in, _, err := Fragment(&f, env, discard{})
			for err == nil && b.Loop() {
				err = in.Push(rows)
			}
			must(b, err)
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows.Rows), "ns/row")
		})
	}
}
