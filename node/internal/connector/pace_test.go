package connector

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
)

// trace is a file whose row i holds i, and the rule by which it is replayed.
type trace struct {
	rows, rate, step int64
	loop             bool
}

// rowAt returns the file's row at a position, or -1 after the end.
func (c trace) rowAt(position int64) int64 {
	if c.step == 0 {
		if !c.loop && position >= c.rows {
			return -1
		}
		return position % c.rows
	}
	steps, second := (c.rows+c.step-1)/c.step, position/c.rate
	if !c.loop && second >= steps {
		return -1
	}
	first := second % steps * c.step
	return first + position%c.rate%min(c.step, c.rows-first)
}

func TestReplayFollowsItsTimetable(t *testing.T) {
	// Two files, with blank lines, and long enough to need several pieces.
	files := map[int64]Env{}
	for _, rows := range []int64{1, 7, 40, 30_000} {
		parts := [2][]byte{[]byte("i,pad\n"), []byte("i;pad\n")}
		for i := range rows {
			part := min(1, i/20)
			parts[part] = fmt.Appendf(parts[part], "%d%cpadding\n%s", i, ",;"[part], strings.Repeat("\n", int(i%9/8)))
		}
		files[rows] = folderOf(t, "a.csv", string(parts[0]), "b.csv", string(parts[1]))
	}
	rapid.Check(t, func(r *rapid.T) {
		c := trace{
			rows: rapid.SampledFrom([]int64{1, 7, 40, 30_000}).Draw(r, "rows"), rate: rapid.SampledFrom([]int64{1, 3, 50, 9_999}).Draw(r, "rate"),
			step: rapid.SampledFrom([]int64{0, 0, 1, 3, 14, 5000}).Draw(r, "step"), loop: rapid.Bool().Draw(r, "loop"),
		}
		options := []string{"path", "*.csv", "rate", fmt.Sprint(c.rate), "loop", fmt.Sprint(c.loop), "block_rows", rapid.SampledFrom([]string{"5", "16384"}).Draw(r, "block")}
		if c.step > 0 {
			options = append(options, "step_rows", fmt.Sprint(c.step))
		}
		from := rapid.Int64Range(0, 5).Draw(r, "from")
		s := begin(t, define(t, files[c.rows], "i BIGINT", options...), Start{Origin: at(100), From: at(float64(100 + from))})
		s.block.Stretch = rapid.SampledFrom([]int{0, 0, 3, 100}).Draw(r, "stretch")
		if rapid.Bool().Draw(r, "too large to hold") {
			s.reader.(*replay).tape.room = 0
		}
		position, now := from*c.rate, at(float64(100+from))
		for range 6 {
			now += batch.Time(rapid.Int64Range(0, 2e6).Draw(r, "wait"))
			if rapid.Bool().Draw(r, "skip") {
				skipped, err := s.reader.Skip(now - at(0.3))
				if position += skipped; err != nil || (skipped > 0 && c.rowAt(position-1) < 0) || s.reader.Through(now) < now-at(0.3) {
					r.Fatalf("skipped %d rows to %d, %v", skipped, position, err)
				}
			}
			position = c.check(r, s, now, position)
		}
	})
}

// check reads what is due, and returns the position after it.
func (c trace) check(t *rapid.T, s *session, now batch.Time, position int64) int64 {
	due := func(position int64) batch.Time { return at(100) + batch.Time(position*1e6/c.rate) }
	into := []*batch.Vector{{}}
	for b := &s.block; ; position += int64(b.Rows) {
		if status := next(s.t, s.reader, now, b); status != Framed {
			if ended := c.rowAt(position) < 0; ended != (status == Ended) || (!ended && due(position) <= now) || s.reader.Through(now) != now {
				t.Fatalf("status %d at position %d", status, position)
			}
			return position
		}
		last := b.Arrival(b.Rows - 1)
		if b.First != position || b.Arrival(0) != due(position) || last > now || last.Floor(batch.Second) != due(position).Floor(batch.Second) {
			t.Fatalf("a block of %d rows from %d, want from %d", b.Rows, b.First, position)
		}
		var rows []int32
		for row := 0; row < b.Rows; row += max(b.Stretch, 1) {
			rows = append(rows, int32(row))
		}
		if s.decoder.Decode(b, rows, into); into[0].Len() != len(rows) || len(rows) > batch.MaxRows {
			t.Fatalf("%d rows of %d were decoded", into[0].Len(), len(rows))
		}
		for i, got := range into[0].Ints {
			if want := c.rowAt(position + int64(rows[i])); got != want {
				t.Fatalf("position %d holds row %d, want %d", position+int64(rows[i]), got, want)
			}
		}
	}
}

func TestRepeatedFaultsNameTheirLine(t *testing.T) {
	env := folderOf(t, "r.csv", "v\n1\n\n2\nx\n")
	s := begin(t, define(t, env, "v BIGINT", "path", "r.csv", "rate", "30", "loop", "true"), Start{})
	s.read(at(0.1))
	s.read(at(0.99))
	if all := strings.Join(s.faults, " "); len(s.faults) != 10 || strings.Count(all, "r.csv:5:") != 10 {
		t.Errorf("got %q", s.faults)
	}
}

func TestAStretchedBlockKeepsItsTextsNullsAndFaults(t *testing.T) {
	env := folderOf(t, "r.csv", "k,v\n\"a\"\"1\",1\nb,\n\"c\"\"3\",x\n")
	s := begin(t, define(t, env, "k VARCHAR, v BIGINT", "path", "r.csv", "rate", "300000", "loop", "true"), Start{})
	s.read(at(0.1) - 1)
	s.block.Stretch, s.faults = 16, nil
	if next(t, s.reader, at(0.9), &s.block); s.block.Rows <= 200_000 {
		t.Fatalf("the block has only %d rows", s.block.Rows)
	}
	got := s.decode([]int32{0, 1, 50_000, 150_000, 199_999})
	if want := `"a""1",1 b, "c""3", "a""1",1 b, `; got != want || len(s.faults) != 1 || !strings.Contains(s.faults[0], "r.csv:4:") {
		t.Errorf("got %q and the faults %q, want %q", got, s.faults, want)
	}
}

func TestPacedTablesAllocateNothing(t *testing.T) {
	env := folderOf(t, "r.csv", "k,v\na,1\nb,2\nc,3\n")
	for _, options := range [][]string{{"path", "r.csv", "loop", "true", "step_rows", "2"}, {"connector", "generator"}} {
		s := begin(t, define(t, env, "k VARCHAR, v DOUBLE", append(options, "rate", "10000")...), Start{})
		into, now := []*batch.Vector{{}, {}}, at(0)
		second := func() {
			for now += at(1); next(t, s.reader, now-1, &s.block) == Framed; {
				s.decoder.Decode(&s.block, nil, into)
			}
		}
		second()
		if n := testing.AllocsPerRun(5, second); n != 0 || into[1].Len() != 10000 {
			t.Errorf("%q: %v allocations for %d rows", options, n, into[1].Len())
		}
	}
}

func TestGeneratedRowsDependOnlyOnSeedAndPosition(t *testing.T) {
	for columns, option := range map[string][]string{
		"k VARCHAR, id VARCHAR, n BIGINT, x DOUBLE, b BOOLEAN, ts TIMESTAMP": {"fields.id", "keys('u', 100000)"},
		"": {"nexmark", "bid"},
	} {
		generate := func(options ...string) *session {
			return begin(t, define(t, Env{}, columns, append(append(options, "connector", "generator", "rows", "50"), option...)...), Start{})
		}
		whole, some := generate().read(0), generate()
		next(t, some.reader, 0, &some.block)
		if whole != generate("block_rows", "7").read(0) || whole == generate("seed", "1").read(0) || len(some.faults) > 0 ||
			!strings.HasSuffix(whole+" ", some.decode([]int32{48, 49})) || some.table.Schema().Live {
			t.Errorf("%q: the rows differ: %s", option, whole)
		}
	}
}

func TestGeneratorPace(t *testing.T) {
	s := begin(t, define(t, Env{}, "i BIGINT, ts TIMESTAMP", "connector", "datagen",
		"fields.i.kind", "sequence", "fields.i.start", "100", "fields.i.end", "114"), Start{From: at(1)})
	s.expect(at(1.1), "110,1970-01-01T00:00:01.000Z 111,1970-01-01T00:00:01.100Z", Idle)
	if skipped, err := s.reader.Skip(at(60)); skipped != 3 || err != nil {
		t.Errorf("skipped %d, %v", skipped, err)
	}
	s.expect(at(60), "", Ended)
}

func TestGeneratorLaws(t *testing.T) {
	for recipe, want := range map[string][2]float64{
		"uniform(10, 20)": {15, 10 / math.Sqrt(12)}, "gaussian(5, 2)": {5, 2}, "exponential(3)": {3, 3},
		"lognormal(0, 0.5)": {1.1331, 0.6039}, "choice(1, 3)": {2, 1},
	} {
		s := begin(t, define(t, Env{}, "x DOUBLE", "connector", "generator", "rows", "16384", "fields.x", recipe), Start{})
		next(t, s.reader, 0, &s.block)
		into := []*batch.Vector{{}}
		s.decoder.Decode(&s.block, nil, into)
		var mean, square float64
		for _, x := range into[0].Floats {
			mean, square = mean+x/16384, square+x*x/16384
		}
		if deviation := math.Sqrt(square - mean*mean); math.Abs(mean/want[0]-1) > 0.04 || math.Abs(deviation/want[1]-1) > 0.04 {
			t.Errorf("%s: mean %v and deviation %v, want %v", recipe, mean, deviation, want)
		}
	}
}
