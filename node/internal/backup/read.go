package backup

import (
	"fmt"
	"io"
	"time"

	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/storage"
)

// Contents is all that a backup holds but for its shards.
type Contents struct {
	Site            string
	Taken           time.Time
	Tables, Queries int
	// Bytes is the size of the backup.
	Bytes    int64
	Settings []byte

	key     []byte
	entries []storage.Entry
}

// Inspect reads a backup to its end, and fails unless it is whole.
func Inspect(from io.Reader) (Contents, error) {
	return read(from, func(kind, [][]byte) error { return nil })
}

// read passes on each record that is in its place.
func read(from io.Reader, visit func(k kind, fields [][]byte) error) (c Contents, err error) {
	r, err := newReader(from)
	if err != nil {
		return c, err
	}
	defer r.close()
	for last := kind(0); last != endKind; {
		k, fields, err := r.record()
		switch {
		case err != nil:
			return c, err
		case k == failureKind:
			return c, fmt.Errorf("the node could not finish it: %.2000s", fields[0])
		case k != beginKind && last == 0, k == pairKind && last != unitKind && last != pairKind:
			return c, r.damaged("which has a record out of place")
		case k == beginKind:
			c = Contents{Site: string(fields[0]), key: fields[2], Settings: fields[3]}
			if c.Taken, err = time.Parse(time.RFC3339, string(fields[1])); err != nil {
				return c, r.damaged("which has an impossible time")
			}
		case k == entryKind:
			c.entries = append(c.entries, storage.Entry{Kind: storage.Kind(fields[0]), Name: string(fields[1]), Value: fields[2]})
		}
		if err := visit(k, fields); err != nil {
			return c, err
		}
		last = k
	}
	c.Tables, c.Queries = site.Count(c.entries)
	c.Bytes = r.end
	return c, nil
}
