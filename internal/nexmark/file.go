package nexmark

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
)

// WriteFiles writes bid.jsonl with this many bids to dir, and person.jsonl and
// auction.jsonl for the same stretch of time. It returns the rows of each kind.
func WriteFiles(dir string, seed uint64, bids int64) (map[string]int64, error) {
	people := (bids + BidsPerPerson - 1) / BidsPerPerson
	rows := map[string]int64{"person": people, "auction": people * AuctionsPerPerson, "bid": bids}
	for kind, n := range rows {
		if err := writeFile(filepath.Join(dir, kind+".jsonl"), kind, seed, n); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func writeFile(path, kind string, seed uint64, rows int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	for position := int64(0); position < rows && err == nil; position++ {
		_, err = w.Write(AppendJSON(w.AvailableBuffer(), kind, seed, position))
	}
	return errors.Join(w.Flush(), file.Close())
}
