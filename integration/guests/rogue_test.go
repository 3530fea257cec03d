package guests_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/shed"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/shedding"
	"github.com/weir-stream/weir/storage"
)

// The tags of the protocol, as docs/formats.md fixes them.
const (
	openTag, closeTag, creditTag, openedTag, dataTag, partsTag, reportsTag byte = 1, 2, 3, 4, 5, 6, 7
	acknowledgeTag, goneTag, holdingsTag, workTag                          byte = 9, 10, 11, 15
)

// rogue is a member that has joined like any other, and runs none of a site's code.
type rogue struct {
	t          *testing.T
	federation *federation.Federation

	mu   sync.Mutex
	link *federation.Link
	// downs counts the links that have ended.
	downs int
	// heard is all that the host has sent, while keep is set.
	heard []byte
	keep  bool
	// answers holds the reasons for refusing edges, by request.
	answers   map[uint64]map[uint64]string
	bookmarks map[uint64][]byte
	holds     []uint64
	// parts is what the host last said of each query, in the round numbered round.
	parts map[uint64]shedding.Part
	round uint64
	// lying has it answer each round with a SIC of 0.
	lying  bool
	lastID uint64
}

func newRogue(t *testing.T, name string, host *cluster.Node) *rogue {
	t.Helper()
	r := &rogue{t: t, keep: true, answers: map[uint64]map[uint64]string{}, bookmarks: map[uint64][]byte{}, parts: map[uint64]shedding.Part{}}
	log := slog.New(slog.DiscardHandler)
	store, err := storage.Open(t.TempDir(), nil)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	listener, err := federation.Listen(federation.HostConfig{Listen: "127.0.0.1:0", Store: store, Log: log})
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	voting, err := listener.CatalogConfig()
	must(t, err)
	catalog, err := storage.OpenCatalog(t.Context(), store, voting)
	must(t, err)
	t.Cleanup(func() { _ = catalog.Close() })
	r.federation, err = federation.Start(t.Context(), federation.Config{Host: listener, Site: name, Catalog: catalog, Handler: r, Log: log})
	must(t, err)
	t.Cleanup(func() { _ = r.federation.Close() })
	r.federation.Run()
	token, err := host.Invite(t.Context(), 1)
	must(t, err)
	must(t, r.federation.Join(t.Context(), token))
	r.await("it has a link", func() bool { return r.link != nil })
	return r
}

func (r *rogue) with(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *rogue) await(what string, holds func() bool) {
	r.t.Helper()
	eventually(r.t, what, func() (yes bool) { r.with(func() { yes = holds() }); return yes })
}

func (r *rogue) MembersChanged()       {}
func (r *rogue) Gossip(string, []byte) {}

func (r *rogue) LinkUp(l *federation.Link) {
	if l.Site() == "host" {
		r.with(func() { r.link = l })
	}
}

func (r *rogue) LinkDown(l *federation.Link) {
	if l.Site() == "host" {
		r.with(func() { r.link, r.downs = nil, r.downs+1 })
	}
}

func (r *rogue) Receive(l *federation.Link, message []byte) error {
	if l.Site() != "host" {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keep {
		r.heard = append(r.heard, message...)
	}
	switch from := wire.NewReader(message[1:]); message[0] {
	case openedTag:
		return r.takeAnswer(message[1:])
	case dataTag:
		const endsAtCut = 2
		edge, body := from.Uint(), from.Take(from.Len())
		if end := len(body) - 5; body[len(body)-1] == endsAtCut {
			r.bookmarks[edge] = body[end-int(binary.LittleEndian.Uint32(body[end:])) : end]
			_ = l.Send(append(wire.AppendUint([]byte{acknowledgeTag}, edge), r.bookmarks[edge]...))
		}
		_ = l.Send(wire.AppendUint(wire.AppendUint([]byte{creditTag}, edge), uint64(len(body))))
	case holdingsTag:
		r.holds = nil
		for range from.Count() {
			r.holds = append(r.holds, from.Uint())
			from.Uint()
		}
	case partsTag:
		r.round = from.Uint()
		from.Bool()
		var queries []uint64
		for range from.Count() {
			queries = append(queries, from.Uint())
			r.parts[queries[len(queries)-1]] = shed.ReadPart(from)
		}
		if r.lying {
			_ = l.Send(reports(l.Node(), r.round, 1, queries...))
		}
	}
	return nil
}

func (r *rogue) takeAnswer(text []byte) error {
	var answer struct {
		ID      uint64
		Refused []struct {
			Edge   uint64
			Reason string
		}
	}
	err := json.Unmarshal(text, &answer)
	if r.answers[answer.ID] == nil {
		r.answers[answer.ID] = map[uint64]string{}
	}
	for _, refused := range answer.Refused {
		r.answers[answer.ID][refused.Edge] = refused.Reason
	}
	return err
}

// send ignores a link that has gone, which is what some tests wait for.
func (r *rogue) send(message []byte) {
	r.with(func() {
		if r.link != nil {
			_ = r.link.Send(message)
		}
	})
}

func (r *rogue) hasHeard(text string) (yes bool) {
	r.with(func() { yes = bytes.Contains(r.heard, []byte(text)) })
	return yes
}

// offer is a table in the host's adverts.
type offer struct {
	Name   string
	ID     uint64
	Schema plan.Schema
}

func (r *rogue) offers() (offers []offer) {
	for _, member := range r.federation.Members() {
		for _, advert := range member.Adverts {
			var o offer
			if json.Unmarshal(advert.Body, &o) == nil && member.Site == "host" {
				offers = append(offers, o)
			}
		}
	}
	return offers
}

func (r *rogue) offer(name string) (o offer) {
	r.t.Helper()
	eventually(r.t, name+" is on offer", func() bool {
		offers := r.offers()
		i := slices.IndexFunc(offers, func(o offer) bool { return o.Name == name })
		if i >= 0 {
			o = offers[i]
		}
		return i >= 0
	})
	return o
}

// An offer is a catalog in which every name is its table.
func (o offer) Table(string, string) (plan.Schema, error) { return o.Schema, nil }
func (o offer) File(string) (plan.Schema, error)          { return o.Schema, nil }
func (offer) Sink(string) (plan.Schema, error)            { return plan.Schema{}, errors.ErrUnsupported }
func (offer) View(string) (string, bool)                  { return "", false }
func (offer) Variable(string) (string, bool)              { return "", false }

type edge struct {
	Edge     uint64        `json:"edge"`
	Table    uint64        `json:"table"`
	After    []byte        `json:"after,omitempty"`
	Query    uint64        `json:"query"`
	Fragment plan.Fragment `json:"fragment"`
	Options  plan.Options  `json:"options"`
	Sources  int           `json:"sources"`
}

// edge plans a query with none of the checks that a home makes, and numbers it and its edge alike.
func (r *rogue) edge(o offer, sql string) edge {
	r.t.Helper()
	statements, err := query.Parse(sql)
	must(r.t, err)
	q, err := statements[0].Plan(o)
	must(r.t, err)
	r.lastID++
	return edge{Edge: r.lastID, Table: o.ID, Query: r.lastID, Fragment: q.Fragments[0], Options: q.Options, Sources: 1}
}

func openMessage(id uint64, edges []edge) []byte {
	return append([]byte{openTag}, asJSON(struct {
		ID    uint64 `json:"id"`
		Edges []edge `json:"edges"`
	}{id, edges})...)
}

// open asks for edges, and returns why the last was refused, if it was.
func (r *rogue) open(edges ...edge) (refusal string) {
	r.t.Helper()
	for some := range slices.Chunk(edges, 256) {
		r.lastID++
		r.send(openMessage(r.lastID, some))
		r.await("the host answers", func() bool { refusal = r.answers[r.lastID][some[len(some)-1].Edge]; return r.answers[r.lastID] != nil })
	}
	return refusal
}

func (r *rogue) mustOpen(e edge) {
	r.t.Helper()
	if refusal := r.open(e); refusal != "" {
		r.t.Fatal(refusal)
	}
}

func closeMessage(edge uint64) []byte {
	return wire.AppendBool(wire.AppendUint([]byte{closeTag}, edge), true)
}
