package storage

import (
	"os"
	"path/filepath"
	"time"
)

// Badger compacts only as it is written to, so what was deleted last would keep
// its space for good. Tidying frees it, once that is worth a rewrite.
const (
	tidyDelay   = 5 * time.Second
	tidyGarbage = 8 << 20  // what must have been deleted since the last time
	tidySlack   = 16 << 20 // what tables may take beyond twice their content
)

// noteGarbage is called with shards.mu held.
func (s *Store) noteGarbage(bytes int64) {
	set := &s.shards
	if set.garbage += bytes; set.garbage >= tidyGarbage && set.tidying == nil && !set.closed {
		set.tidying = time.AfterFunc(tidyDelay, s.tidyIfDue)
	}
}

func (s *Store) tidyIfDue() {
	set := &s.shards
	set.mu.Lock()
	garbage, held := set.garbage, set.snapshots > 0
	var live int64
	for _, sh := range set.byName {
		live += sh.size.inBadger
	}
	set.mu.Unlock()

	// Compaction would keep what a snapshot can see, and never look at it again.
	if held || s.use(func() error { return s.tidy(live) }) != nil {
		garbage = 0
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	set.tidying = nil
	s.noteGarbage(-garbage)
}

func (s *Store) tidy(live int64) error {
	if s.measureTables() <= 2*live+tidySlack {
		return nil
	}
	// Filling the memtable is the only way to flush its tombstones that does not block writes.
	filler := []write{{[]byte{prefixFiller}, make([]byte, maxValue)}}
	old := s.walNumber()
	for s.walNumber() == old {
		if err := s.transact(filler); err != nil {
			return err
		}
	}
	for range 1000 {
		if _, err := os.Stat(s.walPath(old)); err != nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if err := s.need(s.disk.floor() - walSize); err != nil {
		return err
	}
	defer s.measureTables()
	return s.db.Flatten(1)
}

func (s *Store) walNumber() int {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.wal.number
}

// awaitCompaction lets Badger do what a restart has left it, in the room that was made for
// opening. It would otherwise begin at a random time in the next second, when that may be gone.
func (s *Store) awaitCompaction() {
	const patience, poll = 5 * time.Second, 20 * time.Millisecond
	for began := time.Now(); time.Since(began) < patience; time.Sleep(poll) {
		logs, _ := filepath.Glob(filepath.Join(s.badgerDir(), "*.mem")) // Without them, level 0 alone decides.
		if len(logs) <= 1 && s.db.Levels()[0].NumTables < s.db.Opts().NumLevelZeroTables {
			return
		}
	}
}
