package connector

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format/decode"
)

const (
	// witnessBytes is how much is remembered of the start of a followed file,
	// and of what was last read from it, to tell whether it was rewritten.
	witnessBytes = 1024
	// Growth within one arrivalStep counts as one arrival, which keeps blocks large under load.
	arrivalStep  = 20 * batch.Millisecond
	mostArrivals = 4096
)

var errRewritten = errors.New("the file was truncated")

// arrival says when a file was seen to have reached a size.
type arrival struct {
	size    int64
	time    batch.Time
	canWait bool
}

// tail is one followed file, under whatever name it has by now.
type tail struct {
	// path is the name under which it was opened, and name the last under which the table's path matched it.
	path, name string
	spec       *decode.Spec
	file       *os.File
	info       fs.FileInfo
	stream     *decode.Stream
	// offset is how much has been read, and arrivals what has not been framed.
	offset   int64
	arrivals []arrival
	// head and last are the bytes at the file's start and before offset.
	head, last []byte
	scratch    [witnessBytes]byte
	// active is when the file last grew, or had a name that the table reads.
	active batch.Time
	// saved is the latest result of place.
	saved followed
}

func (t *tail) restart() {
	t.offset, t.arrivals, t.head, t.last = 0, t.arrivals[:0], t.head[:0], t.last[:0]
	t.saved = followed{}
	t.stream = decode.NewStream(t.path, t, t.spec)
}

// look notes how the file has changed.
func (t *tail) look(now batch.Time, canWait bool) (rewritten bool, err error) {
	if t.info, err = t.file.Stat(); err != nil {
		return false, err
	}
	size, known, n := t.info.Size(), t.offset, len(t.arrivals)
	if n > 0 {
		known = t.arrivals[n-1].size
	}
	if rewritten = size < known || !t.intact(); rewritten {
		t.restart()
		known, n = 0, 0
	}
	switch {
	case size == known:
		return rewritten, nil
	case n > 0 && !t.arrivals[n-1].canWait && (n == mostArrivals || now < t.arrivals[n-1].time.Add(arrivalStep)):
		t.arrivals[n-1].size = size
	default:
		t.arrivals = append(t.arrivals, arrival{size, now, canWait})
	}
	t.active = now
	return rewritten, nil
}

// intact reports whether the file still holds what was read from it.
func (t *tail) intact() bool {
	holds := func(want []byte, at int64) bool {
		n, _ := t.file.ReadAt(t.scratch[:len(want)], at)
		return bytes.Equal(t.scratch[:n], want)
	}
	return holds(t.last, t.offset-int64(len(t.last))) && holds(t.head, 0)
}

// pass moves on by so many bytes without reading them.
func (t *tail) pass(bytes int64) { t.offset, t.last = t.offset+bytes, t.last[:0] }

// Read gives the bytes of the oldest arrival, and then 0 and no error.
func (t *tail) Read(to []byte) (int, error) {
	if len(t.arrivals) == 0 || t.offset >= t.arrivals[0].size {
		return 0, nil
	}
	to = to[:min(int64(len(to)), t.arrivals[0].size-t.offset)]
	_, err := t.file.ReadAt(to, t.offset)
	// Checking after the read leaves no gap in which a rewrite could go unseen.
	if errors.Is(err, io.EOF) || !t.intact() {
		return 0, errRewritten
	}
	if err != nil {
		return 0, err
	}
	t.offset += int64(len(to))
	t.head = append(t.head, to[:min(len(to), witnessBytes-len(t.head))]...)
	t.last = append(t.last, to[max(0, len(to)-witnessBytes):]...)
	t.last = append(t.last[:0], t.last[max(0, len(t.last)-witnessBytes):]...)
	return len(to), nil
}
