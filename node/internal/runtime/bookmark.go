package runtime

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"errors"
	"math/rand/v2"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/node/internal/connector"
)

const (
	bookmarkVersion = 2
	// maxBookmarkBytes fits the position in the most files that a table can follow.
	maxBookmarkBytes = 1 << 20
)

// Bookmark names a cut: a point of an edge at which its fragment held nothing
// back, so that a new cursor can go on from there. It is sealed, since the
// query's home stores it, but may neither read a host's paths nor pick its position.
type Bookmark []byte

// place is what a Bookmark holds.
type place struct {
	// bookmark is the place, sealed. It is nil until a cursor has found its position.
	bookmark Bookmark
	// lineage is shared by the cursors that, one after another, read each row once.
	lineage uint64
	// number counts the lineage's cuts, and offset their bytes.
	number, offset uint64

	position connector.Position
	clock    eventClock
	// These are the cursor's, and its marker's.
	from, seenUntil, watermark, since batch.Time
	counts                            Counts
	cpu                               batch.Duration
	doubt                             shed.Rate
	noted                             int
	// heldBack says that it is earlier than its cut, at which a gate had these two.
	heldBack bool
	released batch.Time
	withheld int64
}

// newPlace returns the beginning of a new lineage.
func newPlace() place {
	return place{
		lineage: rand.Uint64() | 1, clock: *newEventClock(0), doubt: shed.KeepAll,
		seenUntil: batch.MinTime, watermark: batch.MinTime, since: batch.MaxTime,
	}
}

func (p *place) times() [7]*batch.Time {
	return [...]*batch.Time{&p.clock.latest, &p.clock.nextAhead, &p.clock.lastAhead, &p.from, &p.seenUntil, &p.watermark, &p.since}
}

// seal makes and opens the bookmarks of one query on one table.
type seal struct{ aead cipher.AEAD }

func newSeal(secret []byte, query QueryKey) seal {
	key := sha256.Sum256(append(wire.AppendUint(wire.AppendText(nil, query.Home), query.ID), secret...))
	// Neither call can fail on an AES key of the right length.
	block, _ := aes.NewCipher(key[:16])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return seal{aead}
}

func (s seal) close(p *place) {
	const usual = 160
	data := wire.AppendBool(append(make([]byte, 0, usual+len(p.position.Detail)), bookmarkVersion), p.heldBack)
	if p.heldBack {
		data = wire.AppendUint(appendTime(data, p.released), uint64(p.withheld))
	}
	for _, n := range [...]uint64{p.lineage, p.number, p.offset, uint64(p.position.Row), uint64(p.cpu), uint64(p.noted), uint64(p.doubt)} {
		data = wire.AppendUint(data, n)
	}
	for _, t := range p.times() {
		data = appendTime(data, *t)
	}
	data = append(p.counts.append(data), p.position.Detail...)
	p.bookmark = s.aead.Seal(data[:0], nil, data, nil)
}

var (
	errNewerBookmark = errors.New("the query's position was written by a newer weir: upgrade this node")
	errOlderBookmark = errors.New("the query's position was written before weir's first release: drop the query and deploy it again")
)

// open returns nil for no bookmark, and for one of a table that has since been replaced.
func (s seal) open(b Bookmark) (*place, error) {
	data, foreign := s.aead.Open(nil, nil, b, nil)
	if foreign != nil {
		return nil, nil
	}
	r := wire.NewReader(data)
	p := &place{bookmark: b}
	switch version := r.Byte(); {
	case version > bookmarkVersion:
		return nil, errNewerBookmark
	case version < bookmarkVersion:
		return nil, errOlderBookmark
	}
	if p.heldBack = r.Bool(); p.heldBack {
		p.released, p.withheld = readTime(r), readCount(r)
	}
	p.lineage, p.number, p.offset = r.Uint(), r.Uint(), r.Uint()
	p.position.Row, p.cpu, p.noted = int64(r.Uint()), batch.Duration(r.Uint()), int(r.Uint())
	p.doubt = readRate(r)
	for _, t := range p.times() {
		*t = readTime(r)
	}
	p.counts = readCounts(r)
	p.position.Detail = r.Take(r.Len())
	return p, r.Err()
}

func appendTime(to []byte, t batch.Time) []byte { return wire.AppendInt(to, int64(t)) }
func readTime(r *wire.Reader) batch.Time        { return batch.Time(r.Int()) }
