// Package nexmark generates the people, auctions and bids of the Nexmark
// benchmark's online auction house.
//
// A row depends only on its kind, seed and position, so any range can be made
// again, in any order and on any goroutine. Event time starts at
// 2025-01-01T00:00:00Z, and each of its seconds holds 10,000 bids. A row is at
// most 3 seconds behind any earlier one. The ids in bids and auctions are those
// of the people and auctions of about the same time, whatever their seeds.
package nexmark

import (
	"math/bits"
	"strconv"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

// A round is one new person, with this many auctions and bids.
const (
	AuctionsPerPerson = 3
	BidsPerPerson     = 46
)

const (
	start      batch.Time = 1735689600_000000
	bidSpacing            = batch.Second / 10_000
	roundTime             = BidsPerPerson * bidSpacing

	firstID       = 1000
	firstCategory = 10
	categories    = 5
	// One id in every hotEvery draws most of the traffic while it is the latest.
	hotEvery = 100
	// The rest goes to the latest ids, and to a few that are yet to appear.
	openAuctions, activePeople, lead = 100, 1000, 10
)

// Columns returns the columns of "person", "auction" or "bid".
func Columns(kind string) ([]batch.Column, bool) {
	number := func(name string) batch.Column { return batch.Column{Name: name, Type: batch.Int} }
	text := func(name string) batch.Column { return batch.Column{Name: name, Type: batch.Text} }
	instant := func(name string) batch.Column { return batch.Column{Name: name, Type: batch.Timestamp} }
	switch kind {
	case "person":
		return []batch.Column{
			number("id"), text("name"), text("emailAddress"), text("creditCard"), text("city"), text("state"),
			instant("dateTime"), text("extra"),
		}, true
	case "auction":
		return []batch.Column{
			number("id"), text("itemName"), text("description"), number("initialBid"), number("reserve"),
			instant("dateTime"), instant("expires"), number("seller"), number("category"), text("extra"),
		}, true
	case "bid":
		return []batch.Column{
			number("auction"), number("bidder"), number("price"), text("channel"), text("url"), instant("dateTime"), text("extra"),
		}, true
	}
	return nil, false
}

// AppendJSON appends the row at a position, counted from 0, and a newline. It
// appends nothing for a kind that Columns does not know.
func AppendJSON(to []byte, kind string, seed uint64, position int64) []byte {
	r := row{text: to, state: mix(mix(seed+uint64(len(kind))) ^ uint64(position))}
	switch kind {
	case "person":
		r.person(position)
	case "auction":
		r.auction(position)
	case "bid":
		r.bid(position)
	default:
		return to
	}
	return append(r.text, "\"}\n"...)
}

// row is a line being written, and its own stream of random numbers.
type row struct {
	text  []byte
	state uint64
}

func (r *row) person(position int64) {
	r.number(`{"id":`, firstID+position)
	r.oneOf(`,"name":"`, "Ada", "Bruno", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana", "Ines", "Jonas")
	r.oneOf(" ", "Abara", "Berg", "Costa", "Dubois", "Eriksen", "Fujita", "Gupta", "Horvat", "Ivanov")
	r.letters(`","emailAddress":"`, 7)
	r.number(`@example.com","creditCard":"`, 1000+r.below(9000))
	for range 3 {
		r.number(" ", 1000+r.below(9000))
	}
	r.oneOf(`","city":"`, "Bend", "Boise", "Casper", "Eugene", "Fresno", "Oakland", "Spokane", "Tucson")
	r.oneOf(`","state":"`, "AZ", "CA", "ID", "OR", "WA", "WY")
	r.time(`","dateTime":"`, r.eventTime(batch.Duration(position)*roundTime))
	r.letters(`","extra":"`, 10+r.below(30))
}

func (r *row) auction(position int64) {
	opened := r.eventTime(batch.Duration(position) * roundTime / AuctionsPerPerson)
	initial := r.price()
	r.number(`{"id":`, firstID+position)
	r.letters(`,"itemName":"`, 5+r.below(15))
	r.letters(`","description":"`, 20+r.below(80))
	r.number(`","initialBid":`, initial)
	r.number(`,"reserve":`, initial+r.price())
	r.time(`,"dateTime":"`, opened)
	r.time(`","expires":"`, opened.Add(batch.Duration(1+r.below(300))*batch.Millisecond))
	r.number(`","seller":`, r.recentID(position/AuctionsPerPerson, activePeople, 75, 0))
	r.number(`,"category":`, firstCategory+r.below(categories))
	r.letters(`,"extra":"`, 180+r.below(80))
}

func (r *row) bid(position int64) {
	round := position / BidsPerPerson
	r.number(`{"auction":`, r.recentID((round+1)*AuctionsPerPerson-1, openAuctions, 50, 0))
	r.number(`,"bidder":`, r.recentID(round, activePeople, 75, 1))
	r.number(`,"price":`, r.price())
	channel := r.below(20_000)
	minor := channel < 10_000
	if minor {
		r.number(`,"channel":"channel-`, channel)
	} else {
		r.oneOf(`,"channel":"`, "Apple", "Baidu", "Facebook", "Google")
	}
	r.letters(`","url":"https://example.com/`, 3)
	r.letters("/", 3)
	r.letters("/", 3)
	r.text = append(r.text, "/item?q=1"...)
	if minor && channel%10 != 0 {
		r.number("&channel_id=", channel)
	}
	r.time(`","dateTime":"`, r.eventTime(batch.Duration(position)*bidSpacing))
	r.letters(`","extra":"`, r.below(16))
}

// recentID picks the hot id in hotPercent of cases, and else one near the latest.
func (r *row) recentID(latest, recent, hotPercent, hotOffset int64) int64 {
	if r.below(100) < hotPercent {
		return firstID + latest/hotEvery*hotEvery + hotOffset
	}
	oldest := max(0, latest+1-recent)
	return firstID + oldest + r.below(latest+1-oldest+lead)
}

// price is in cents, from a dollar to a million, with each magnitude as likely.
func (r *row) price() int64 {
	least := [...]int64{1e2, 1e3, 1e4, 1e5, 1e6, 1e7}[r.below(6)]
	return least + r.below(9*least)
}

// eventTime puts most rows a little before their turn, and one in 100 far before.
func (r *row) eventTime(due batch.Duration) batch.Time {
	longest := 20 * batch.Millisecond
	if r.below(100) == 0 {
		longest = 3*batch.Second - batch.Millisecond
	}
	return start.Add(max(0, due-batch.Duration(r.below(int64(longest)))))
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (r *row) random() uint64 {
	r.state += 0x9e3779b97f4a7c15
	return mix(r.state)
}

func (r *row) below(n int64) int64 {
	high, _ := bits.Mul64(r.random(), uint64(n))
	return int64(high)
}

func (r *row) number(before string, n int64) {
	r.text = strconv.AppendInt(append(r.text, before...), n, 10)
}

func (r *row) time(before string, t batch.Time) {
	r.text = format.AppendTime(append(r.text, before...), t)
}

func (r *row) oneOf(before string, choices ...string) {
	r.text = append(append(r.text, before...), choices[r.below(int64(len(choices)))]...)
}

func (r *row) letters(before string, n int64) {
	const perDraw = 10
	r.text = append(r.text, before...)
	var letter, rest uint64
	for i := range n {
		if i%perDraw == 0 {
			rest = r.random()
		}
		letter, rest = bits.Mul64(rest, 26)
		r.text = append(r.text, 'a'+byte(letter))
	}
}
