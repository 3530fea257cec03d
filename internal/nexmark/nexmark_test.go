package nexmark

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/batch"
)

func TestFilesMatchTheirColumnsAndPositions(t *testing.T) {
	dir := t.TempDir()
	rows, err := WriteFiles(dir, 7, 5000)
	if err != nil {
		t.Fatal(err)
	}
	for kind, meanSize := range map[string]int{"person": 200, "auction": 500, "bid": 180} {
		data, err := os.ReadFile(filepath.Join(dir, kind+".jsonl"))
		if err != nil {
			t.Fatal(err)
		}
		var position int64
		for line := range bytes.Lines(data) {
			if !bytes.Equal(line, AppendJSON(nil, kind, 7, position)) || bytes.Equal(line, AppendJSON(nil, kind, 8, position)) {
				t.Fatalf("%s %d is not a function of its seed and position: %s", kind, position, line)
			}
			checkColumns(t, kind, line)
			position++
		}
		if mean := len(data) / int(position); position != rows[kind] || mean < meanSize*9/10 || mean > meanSize*11/10 {
			t.Errorf("%s: %d rows of %d bytes, want %d of about %d", kind, position, mean, rows[kind], meanSize)
		}
	}
}

func checkColumns(t *testing.T, kind string, line []byte) {
	columns, _ := Columns(kind)
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(line, &fields); err != nil || len(fields) != len(columns) {
		t.Fatalf("%s: %v", line, err)
	}
	for _, c := range columns {
		into := map[batch.Type]any{batch.Int: new(int64), batch.Text: new(string), batch.Timestamp: new(time.Time)}[c.Type]
		if err := json.Unmarshal(fields[c.Name], into); err != nil {
			t.Fatalf("%s of %s: %v", c.Name, line, err)
		}
	}
}

func TestBidsAreSkewedAndNearlyInOrder(t *testing.T) {
	const bids = 50_000
	var latest time.Time
	var behind, hotAuctions, hotBidders int
	for position := range int64(bids) {
		var bid struct {
			Auction, Bidder int64
			DateTime        time.Time
		}
		if err := json.Unmarshal(AppendJSON(nil, "bid", 1, position), &bid); err != nil {
			t.Fatal(err)
		}
		people := position/BidsPerPerson + 1
		if bid.Bidder >= firstID+people+lead || bid.Auction >= firstID+people*AuctionsPerPerson+lead || latest.Sub(bid.DateTime) > 3*time.Second {
			t.Fatalf("bid %d is out of step: %+v", position, bid)
		}
		if bid.DateTime.Before(latest) {
			behind++
		} else {
			latest = bid.DateTime
		}
		if bid.Auction%hotEvery == 0 {
			hotAuctions++
		}
		if bid.Bidder%hotEvery == 1 {
			hotBidders++
		}
	}
	if span := latest.Sub(start.Std()).Round(time.Second / 10); span != 5*time.Second || behind == 0 {
		t.Errorf("the bids span %v, and %d are out of order", span, behind)
	}
	if hotAuctions < bids*45/100 || hotAuctions > bids*55/100 || hotBidders < bids*70/100 || hotBidders > bids*80/100 {
		t.Errorf("%d bids on hot auctions and %d by hot bidders, of %d", hotAuctions, hotBidders, bids)
	}
}

func BenchmarkBid(b *testing.B) {
	var line []byte
	for position := int64(0); b.Loop(); position++ {
		line = AppendJSON(line[:0], "bid", 1, position)
	}
}
