package storage

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/weir-stream/weir/internal/shard"
)

const (
	markFile = "COMMITTED"
	keptRuns = 16 // more than Badger has logs
)

// tally numbers transactions, to notice when Badger has lost some: it cuts a log
// short at the first bad record, and says nothing.
//
// A loss at the very end shows against the mark, a file that gets each number
// once that transaction is on disk. It is never synced, so it can only be too low.
//
// A loss at the end of an older log shows as a break in the numbers. A run is the
// transactions of one log, and the first of the next. Each writes its number under
// its run's first number and its own parity, so a run's last two numbers remain.
type tally struct {
	file *os.File
	last uint64
	runs []uint64
}

func tallyKey(run, number uint64) []byte { return shard.Key(prefixTally, run, number&1) }

// next returns the writes that number the next transaction.
func (t *tally) next() []write {
	number := t.last + 1
	writes := []write{{tallyKey(t.runs[len(t.runs)-1], number), binary.BigEndian.AppendUint64(nil, number)}}
	if len(t.runs) > keptRuns {
		writes = append(writes, write{key: tallyKey(t.runs[0], 0)}, write{key: tallyKey(t.runs[0], 1)})
	}
	return writes
}

func (t *tally) advance() {
	if t.last++; len(t.runs) > keptRuns {
		t.runs = t.runs[1:]
	}
}

func (t *tally) beginRun() { t.runs = append(t.runs, t.last+1) }

func (t *tally) mark() {
	_, _ = t.file.WriteAt(seal(nil, binary.BigEndian.AppendUint64(nil, t.last)), 0) // A low mark does no harm.
}

// marked returns 0 for a mark that a power cut has spoiled.
func (t *tally) marked() uint64 {
	record := make([]byte, 8+sealSize)
	if _, err := t.file.ReadAt(record, 0); err != nil {
		return 0
	}
	if number, ok := unseal(nil, record); ok {
		return binary.BigEndian.Uint64(number)
	}
	return 0
}

func (s *Store) checkTally() error {
	t, ends := &s.tally, map[uint64][2]uint64{}
	err := s.each(prefixTally, func(key, value []byte) error {
		if len(key) != 17 || len(value) != 8 {
			return s.damaged("its count of commits cannot be read")
		}
		run, number := binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(value)
		end, seen := ends[run]
		if !seen {
			t.runs, end = append(t.runs, run), [2]uint64{run - 1, run - 1}
		}
		end[number&1] = number
		ends[run] = end
		return nil
	})
	if err != nil {
		return err
	}
	if len(t.runs) >= keptRuns {
		t.last = t.runs[0] - 1
	}
	for _, run := range t.runs {
		low, high := min(ends[run][0], ends[run][1]), max(ends[run][0], ends[run][1])
		if run != t.last+1 || high != low+1 {
			return s.damaged(fmt.Sprintf("commits before number %d are missing from the files in %s", high, s.badgerDir()))
		}
		t.last = high
	}
	if marked := t.marked(); marked > t.last {
		return s.damaged(fmt.Sprintf("%d commits were made, and the files in %s hold only the first %d", marked, s.badgerDir(), t.last))
	}
	t.beginRun()
	t.mark()
	return nil
}
