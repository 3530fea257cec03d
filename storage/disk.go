package storage

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/weir-stream/weir/internal/shard"
)

// Badger writes through memory maps, so a full disk would kill the process.
// It is therefore given work only while the free space covers all that may
// follow from that work. As space runs out:
//
//   - Room fails, so that no new input is accepted;
//   - commits wait, unless they mostly delete;
//   - below the floor, what is left goes on for as long as it fits in the
//     write-ahead log, whose blocks are allocated beforehand;
//   - the ballast is given up, for one more log, or to stop or start.
//
// Badger's tables cannot be allocated beforehand. If another program takes the
// whole floor in the moment when one is being written, the process still dies,
// though it loses nothing.
const (
	baseFloor    = 40 << 20
	commitMargin = 16 << 20
	walSize      = 10 << 20 // a full memtable and one more transaction
	ballastFile  = "BALLAST"
)

var errLocked = errors.New("locked")

// disk knows how much space Badger may ask for.
type disk struct {
	tables atomic.Int64 // the size of Badger's tables, when last measured
}

// floor covers a new log, the table made from the old one, and the compactions that follow.
func (d *disk) floor() int64 { return baseFloor + min(d.tables.Load()/4, 256<<20) }

// toSettle covers turning some logs into tables, and compacting those.
func (d *disk) toSettle(logs int) int64 {
	return min(2<<20+int64(logs)*2*walSize+d.tables.Load(), d.floor()-2<<20+int64(max(logs-1, 0))*walSize)
}

func (d *disk) forCommits() int64 { return d.floor() + commitMargin }

func (d *disk) forInput(total int64) int64 {
	return d.forCommits() + min(max(total/256, 32<<20), 256<<20)
}

// Space returns the free and the total bytes of the file system that holds the data
// folder. One that does not tell its size has math.MaxInt64 free, and a total of 0.
func (s *Store) Space() (free, total int64) {
	free, total, err := diskSpace(s.dir)
	if err != nil || total == 0 {
		return math.MaxInt64, 0
	}
	return free, total
}

// Room says why no new input or catalog change should be accepted, if none
// should. Its error wraps shard.ErrFull, and ends by itself when there is room.
func (s *Store) Room() error {
	free, total := s.Space()
	return s.enough(free, s.disk.forInput(total))
}

func (s *Store) need(bytes int64) error {
	free, _ := s.Space()
	return s.enough(free, bytes)
}

func (s *Store) enough(free, needed int64) error {
	if free >= needed {
		return nil
	}
	return fmt.Errorf("%w: the data folder %s has %d MiB free, and needs %d MiB: free some space there, or enlarge the disk",
		shard.ErrFull, s.dir, max(free, 0)>>20, (needed+1<<20-1)>>20)
}

// makeRoom is need, but gives up the ballast if that is enough.
func (s *Store) makeRoom(bytes int64) error {
	free, _ := s.Space()
	if free >= bytes {
		return nil
	}
	path := filepath.Join(s.dir, ballastFile)
	if info, err := os.Stat(path); err == nil && free+info.Size() >= bytes && os.Remove(path) == nil {
		return s.need(bytes)
	}
	return s.enough(free, bytes)
}

// layBallast sets the floor's worth of space aside, if it can be spared.
func (s *Store) layBallast() {
	path, size := filepath.Join(s.dir, ballastFile), s.disk.floor()
	free, total := s.Space()
	if info, err := os.Stat(path); err == nil {
		if info.Size() >= size && info.Size() < 2*size {
			s.wal.ballasted = true
			return
		}
		free += min(info.Size(), math.MaxInt64-free)
	}
	if s.wal.ballasted = free-size >= s.disk.forInput(total); s.wal.ballasted {
		s.setAside(size)
	}
}

// keepForRestart makes a ballast of what is left of the last one.
func (s *Store) keepForRestart() {
	if _, err := os.Stat(filepath.Join(s.dir, ballastFile)); err != nil {
		free, _ := s.Space()
		s.setAside(min(free-1<<20, s.disk.floor()))
	}
}

func (s *Store) setAside(size int64) {
	path := filepath.Join(s.dir, ballastFile)
	if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		err = allocate(f, size)
		if err == nil {
			err = f.Truncate(size)
		}
		if errors.Join(err, f.Close()) != nil {
			_ = os.Remove(path) // The store works without.
		}
	}
}

// wal follows the write-ahead log of Badger's current memtable.
type wal struct {
	number    int
	cost      int // never less than the memtable holds
	allocated bool
	ballasted bool // the ballast needs no attention
}

func (s *Store) walPath(number int) string {
	return filepath.Join(s.badgerDir(), fmt.Sprintf("%05d.mem", number))
}

// admit says why Badger cannot safely take a transaction, if it cannot.
func (s *Store) admit() error {
	if s.wal.allocated && s.wal.cost < memtableSize || s.need(s.disk.floor()) == nil {
		if !s.wal.ballasted {
			s.layBallast()
		}
		return nil
	}
	s.wal.ballasted = false
	return s.makeRoom(s.disk.floor())
}

// wrote counts a transaction, and notices if Badger began a new log for it.
func (s *Store) wrote(cost int) error {
	s.tally.advance()
	if s.wal.cost >= memtableSize {
		if _, err := os.Stat(s.walPath(s.wal.number + 1)); err == nil {
			s.wal = wal{number: s.wal.number + 1, cost: cost}
			s.tally.beginRun()
			return s.adoptWAL()
		}
	}
	s.wal.cost += cost
	return nil
}

func (s *Store) adoptWAL() error {
	if f, err := os.OpenFile(s.walPath(s.wal.number), os.O_WRONLY, 0); err == nil {
		s.wal.allocated = errors.Join(allocate(f, walSize), f.Close()) == nil
	}
	s.wal.cost += writeOverhead // the head of the skip list
	s.measureTables()
	s.layBallast()
	return syncFolder(s.badgerDir()) // Badger does not, so a power cut could lose the whole log.
}

func (s *Store) measureTables() (size int64) {
	for _, level := range s.db.Levels() {
		size += level.Size
	}
	s.disk.tables.Store(size)
	return size
}
