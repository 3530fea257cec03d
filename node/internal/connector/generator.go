package connector

import (
	"cmp"
	"math"
	"strings"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/suggest"
)

const (
	fieldPrefix = "fields."
	usualRate   = 10
	// firstTime is the time of an unpaced generator's first row: 2020-01-01.
	firstTime batch.Time = 1577836800_000000
)

// generator makes rows whose values depend only on the seed, the column and the position.
type generator struct {
	rows int64
	seed int64
	// nexmark is the kind of row, if it is not made of fields.
	nexmark string
	fields  []field
}

func (t *Table) configureGenerator(o *options) {
	g := &generator{rows: endless, seed: o.number("seed", math.MinInt64, math.MaxInt64)}
	if t.generator = g; o.has("rows") {
		g.rows = o.number("rows", 0, 1<<47)
	} else if !t.rate.paced() {
		t.rate = steady(usualRate)
	}
	if o.has("nexmark") {
		t.configureNexmark(o)
		return
	}
	columns := t.spec.Columns
	if len(columns) == 0 {
		o.fail("connector", "a generator needs declared columns, as in CREATE TABLE %s (id BIGINT, ts TIMESTAMP)", t.name)
	}
	for _, option := range o.list {
		rest, found := strings.CutPrefix(option.Key, fieldPrefix)
		if name, setting, _ := strings.Cut(rest, "."); found && batch.FindColumn(columns, name) < 0 {
			o.fail(option.Key, "%s names no column of the table%s", option.Key, suggest.Hint(name, columnNames(columns)))
		} else if found && !isFlinkSetting(setting) {
			o.fail(option.Key, "unknown option %q; write %s%s = 'uniform(0, 100)' or the like", option.Key, fieldPrefix, name)
		}
	}
	for _, column := range columns {
		key := fieldPrefix + strings.ToLower(column.Name)
		recipe, rows := o.recipe(key)
		f, err := compileField(column, recipe)
		if err != nil {
			o.fail(key, "%s: %v", key, err)
		}
		f.salt = saltOf(g.seed, column.Name)
		g.fields, g.rows = append(g.fields, f), min(g.rows, rows)
	}
}

func isFlinkSetting(setting string) bool {
	switch setting {
	case "", "kind", "min", "max", "start", "end":
		return true
	}
	return false
}

// recipe returns what a column's option says, in our spelling or Flink's, and how many rows it allows.
func (o *options) recipe(key string) (recipe string, rows int64) {
	const limit = 1 << 53
	switch kind := o.text(key + ".kind"); {
	case kind == "sequence":
		rows = endless
		if start := o.number(key+".start", -limit, limit); o.has(key + ".end") {
			rows = o.number(key+".end", start, limit) - start + 1
		}
		return "sequence(" + cmp.Or(o.text(key+".start"), "0") + ")", rows
	case kind != "" && kind != "random":
		o.refuse(key+".kind", "'random' or 'sequence'")
	case o.has(key+".min") || o.has(key+".max"):
		return "uniform(" + cmp.Or(o.text(key+".min"), "0") + "," + cmp.Or(o.text(key+".max"), "2147483647") + ")", endless
	}
	return o.text(key), endless
}

func (t *Table) openGenerator(start Start, resume *place) Reader {
	if t.rate.paced() {
		return &pacedGenerator{pace: newPace(t.rate, start, resume), generated: generated{table: t}}
	}
	r := &finiteGenerator{generated: generated{table: t}}
	if resume != nil {
		r.next = resume.row
		r.done.Store(min(r.next, t.generator.rows))
	}
	return r
}

// generated is what the readers of generators share. Their blocks hold only positions.
type generated struct {
	table *Table
	done  atomic.Int64
}

func (g *generated) Progress() (done, total int64) {
	if total = g.table.generator.rows; total == endless {
		total = 0
	}
	return g.done.Load(), total
}

func (*generated) Close() error { return nil }

type finiteGenerator struct {
	generated
	patient
	sequence
}

func (r *finiteGenerator) Next(now batch.Time, block *Block) (Status, error) {
	rows := min(int64(block.limit(r.table.blockRows)), r.table.generator.rows-r.next)
	if rows <= 0 {
		return Ended, nil
	}
	r.stamp(block, int(rows), now, true)
	r.done.Store(r.next)
	return Framed, nil
}

func (r *finiteGenerator) Position() Position {
	return place{kind: finiteKind, row: r.next}.position()
}

type pacedGenerator struct {
	generated
	pace
}

func (r *pacedGenerator) Next(now batch.Time, block *Block) (Status, error) {
	left := r.table.generator.rows - r.next
	if left <= 0 {
		return Ended, nil
	}
	rows := r.due(now, int(min(int64(block.longest(r.table.blockRows)), left)))
	if rows == 0 {
		return Idle, nil
	}
	r.stamp(block, rows)
	r.done.Store(r.next)
	return Framed, nil
}

func (r *pacedGenerator) Skip(until batch.Time) (int64, error) {
	return r.skipTo(min(r.before(until), r.table.generator.rows)), nil
}

func (r *pacedGenerator) Position() Position {
	return place{kind: pacedKind, row: r.next, origin: r.origin}.position()
}

func (r *pacedGenerator) Through(now batch.Time) batch.Time {
	return r.through(now, r.table.generator.rows)
}

type generatorDecoder struct {
	*generator
	positions []int64
	arena     []byte
}

func (d *generatorDecoder) Decode(block *Block, rows []int32, into []*batch.Vector) []Fault {
	d.positions, d.arena = block.positions(d.positions, rows), d.arena[:0]
	for c, v := range into {
		if v != nil {
			d.arena = d.fields[c].fill(v, block, d.positions, d.arena)
		}
	}
	return nil
}

// positions returns the positions in the table of the given rows, or of all if nil.
func (b *Block) positions(into []int64, rows []int32) []int64 {
	if rows == nil {
		into = batch.Resize(into, b.Rows)
		for i := range into {
			into[i] = b.First + int64(i)
		}
		return into
	}
	into = batch.Resize(into, len(rows))
	for i, row := range rows {
		into[i] = b.First + int64(row)
	}
	return into
}
