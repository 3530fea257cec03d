package api

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/sibling/siblingtest"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node/internal/connector"
)

func status(err error) int {
	if refusal, refused := errors.AsType[*client.Error](err); refused {
		return refusal.Status
	}
	return 0
}

// wantWhole checks a stream against one that nothing disturbed, but for the widths of columns.
func wantWhole(s *fakeSite, got, style string) {
	s.Helper()
	var whole strings.Builder
	testenv.Must(s.T, s.client("nodeA").Tail(s.Context(), "x", url.Values{"format": {style}, "from": {"0"}}, &whole))
	plain := strings.NewReplacer(" ", "", "-", "")
	if plain.Replace(got) != plain.Replace(whole.String()) {
		s.Errorf("got\n%s\nwant\n%s", got, &whole)
	}
}

func TestResultsFollowTheirOwner(t *testing.T) {
	for _, style := range []string{"jsonl", "csv", "table"} {
		s, out, ended := newSite(t), new(screen), make(chan error, 1)
		go func() {
			ended <- s.client("nodeA").Tail(t.Context(), "x", url.Values{"format": {style}, "from": {"0"}}, out)
		}()
		step := func(word string) {
			s.emit("two\n\"lines", word)
			out.await(t, word)
		}
		step("first")
		s.network.Isolate("nodeB")
		s.emit("held back")
		s.move("nodeC")
		step("paused")
		s.network.Kill("nodeC")
		s.move("")
		s.move("nodeA")
		step("killed")
		s.network.Heal("nodeB")
		s.move("nodeB").Close()
		step("left")
		s.move("nodeB").Close()
		step("reopened")
		s.log.End(io.EOF)
		testenv.Must(t, <-ended)
		wantWhole(s, out.String(), style)
	}
}

func TestFollowRidesThroughARestart(t *testing.T) {
	for _, style := range []string{"jsonl", "csv", "table"} {
		s, out, news, ended := newSite(t), new(screen), new(screen), make(chan error, 1)
		s.move("nodeA")
		follow := func(node *client.Client, options url.Values) {
			ended <- node.Follow(t.Context(), "x", options, out, func(text string) { fmt.Fprintln(news, text) })
		}
		go follow(s.client("nodeA"), url.Values{"format": {style}, "from": {"0"}})
		s.emit("two\n\"lines", "first")
		out.await(t, "first")
		s.cut(s.servers["nodeA"])
		s.emit("meanwhile")
		news.await(t, "has gone away")
		s.start("nodeA", time.Minute)
		out.await(t, "meanwhile")
		s.servers["nodeA"].Refuse()
		former := s.move("nodeA")
		former.End(errors.New("stopped"))
		news.await(t, "the node is stopping")
		s.cut(s.servers["nodeA"])
		s.start("nodeA", time.Minute)
		s.emit("last")
		s.log.End(io.EOF)
		testenv.Must(t, <-ended)
		wantWhole(s, out.String(), style)

		s.move("nodeB")
		go follow(s.client("nodeA"), url.Values{"from": {"4"}})
		out.await(t, `"_seq":4}`)
		eventually(t, "the last row came again", func() bool { return strings.Count(out.String(), "last") == 2 })
		s.locked(func() { s.generation++ })
		s.cut(s.servers["nodeA"])
		s.start("nodeA", time.Minute)
		if err := <-ended; status(err) != http.StatusConflict || !strings.Contains(err.Error(), "replaced") {
			t.Errorf("after a replacement: %v", err)
		}
	}
}

func TestResultsThatCannotBeHad(t *testing.T) {
	s := newSite(t)
	s.emit("a")
	s.emit("b")
	s.log.Tidy(time.Now())
	s.log.End(errors.New("the query failed"))
	for _, id := range []string{"nodeA", "nodeB"} {
		var out strings.Builder
		tail := func(name, from string) error {
			return s.client(id).Follow(t.Context(), name, url.Values{"from": {from}}, &out, func(news string) { t.Error(news) })
		}
		if gone, absent, wrong := tail("x", "1"), tail("y", "0"), tail("x", "-1"); status(gone) != 410 || status(absent) != 404 || status(wrong) != 400 {
			t.Error(gone, absent, wrong)
		}
		if err := tail("x", "0"); fmt.Sprint(err) != "the query failed" || out.String() != `{"k":"b","_sic":1,"_seq":2}`+"\n" {
			t.Errorf("got %q and %v", &out, err)
		}
	}
}

func TestAPostCountsOnceWhateverBecomesOfItsOwner(t *testing.T) {
	closed := errors.Join(connector.ErrUnknownOutcome, shard.ErrClosed)
	faults := map[string]func(*siblingtest.Network, string){
		"killed": (*siblingtest.Network).Kill, "paused": (*siblingtest.Network).Isolate, "closed": nil,
	}
	for name, fault := range faults {
		for _, via := range []string{"nodeA", "nodeC", "nodeB"} {
			if via == "nodeB" && name != "closed" {
				continue
			}
			s := newSite(t)
			s.locked(func() {
				s.stale, s.onPost = true, func() error {
					defer s.move("nodeC")
					if fault == nil {
						return closed
					}
					fault(&s.network, "nodeB")
					return nil
				}
			})
			receipt, err := s.client(via).Post(t.Context(), "x", "", []byte("1\n2\n"))
			s.locked(func() {
				if err != nil || receipt != (client.Receipt{Rows: 2}) || len(s.posts) != 1 {
					t.Errorf("%s, through %s: %+v, %v, taken %d times", name, via, receipt, err, len(s.posts))
				}
			})
		}
	}

	s := newSite(t)
	s.locked(func() { s.alone, s.onPost = true, func() error { return closed } })
	_, err := s.client("nodeB").Post(t.Context(), "x", "", []byte("1\n"))
	s.locked(func() {
		if status(err) != http.StatusServiceUnavailable || len(s.posts) != 1 || s.posts[0].Key != "" {
			t.Errorf("a lone node's post gave %v, and was taken as %+v", err, s.posts)
		}
	})
}

func pack(t *testing.T, body []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, err := w.Write(body)
	testenv.Must(t, errors.Join(err, w.Close()))
	return packed.Bytes()
}

func TestPostsGetTheRightAnswers(t *testing.T) {
	s := newSite(t)
	expect := func(table, encoding string, body []byte, code int, text string) {
		t.Helper()
		request, err := http.NewRequest(http.MethodPost, "http://"+s.address["nodeA"]+"/v1/tables/"+table, bytes.NewReader(body))
		testenv.Must(t, err)
		request.Header = http.Header{"Content-Encoding": {encoding}, "Content-Type": {"text/csv"}, client.KeyHeader: {"k"}}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		got, err := io.ReadAll(response.Body)
		testenv.Must(t, errors.Join(err, response.Body.Close()))
		if response.StatusCode != code || !strings.Contains(string(got), text) || (code == 503) != (response.Header.Get("Retry-After") != "") {
			t.Errorf("got %d %s %v, want %d %s", response.StatusCode, got, response.Header, code, text)
		}
	}
	expect("x", "gzip", pack(t, []byte("1\n")), 200, `{"rows":1,"duplicate":false}`)
	expect("x", "", []byte("1\n"), 200, `{"rows":1,"duplicate":true}`)
	s.locked(func() {
		if got := s.posts[0]; got.Key != "k" || got.ContentType != "text/csv" || string(got.Body) != "1\n" {
			t.Errorf("the owner got %+v", got)
		}
	})
	expect("y", "", nil, 404, "there is no y")
	expect("x", "br", nil, 415, "use gzip")
	expect("x", "gzip", []byte("not gzip"), 400, "Content-Encoding")
	expect("x", "gzip", pack(t, make([]byte, maxBodyBytes)), 200, "rows")
	expect("x", "gzip", pack(t, make([]byte, maxBodyBytes+1)), 413, "16 MiB")
	expect("x", "", make([]byte, maxBodyBytes+1), 413, "16 MiB")
	for err, code := range map[error]int{
		connector.ErrBadRequest: 400, connector.ErrTooLarge: 413, connector.ErrKeyReused: 422,
		connector.ErrUnavailable: 503, connector.ErrUnknownOutcome: 503, connector.ErrNoRoom: 507,
	} {
		s.locked(func() { s.onPost = func() error { return err } })
		expect("x", "", nil, code, err.Error())
	}
	if held := s.servers["nodeA"].posting.Swap(maxPostingBytes); held != 0 {
		t.Errorf("%d bytes of posts are still counted", held)
	}
	expect("x", "", []byte("1\n"), 503, "already")

	s.cut(s.servers["nodeA"])
	s.start("nodeA", 0)
	s.network.Kill("nodeB")
	expect("x", "", nil, 503, "nodeB, does not answer")
	s.move("")
	expect("x", "", nil, 503, "moving")
}

func TestQueriesAreDescribedByTheOwnersThatAnswer(t *testing.T) {
	s := newSite(t)
	s.network.Isolate("nodeC")
	eventually(t, "the list was merged", func() bool {
		list, err := s.client("nodeA").Queries(t.Context())
		testenv.Must(t, err)
		return len(list) == 3 && list[0].State == "running" && list[1].State == "running" && list[2].State == "starting"
	})
}

func TestNodesAreListedInvitedAndRemoved(t *testing.T) {
	s := newSite(t)
	c, ctx := s.client("nodeA"), t.Context()
	if nodes, err := c.Nodes(ctx); err != nil || len(nodes) != 3 {
		t.Error(nodes, err)
	}
	forSite, _ := c.Invite(ctx, 1)
	if forNode, err := c.InviteNode(ctx, 1); forSite != "for a site" || forNode != "for a node" {
		t.Error(forSite, forNode, err)
	}
	for id, want := range map[string]int{"node": 400, "other": 404, "eB": 0} {
		if _, err := c.RemoveNode(ctx, id, true); status(err) != want {
			t.Errorf("removing %s: %v", id, err)
		}
	}
	s.locked(func() {
		if s.removed != "nodeB true" {
			t.Errorf("removed %q", s.removed)
		}
	})
}

func TestARefusalsStatusSaysWhatIsWrong(t *testing.T) {
	c, ctx := newSite(t).client("nodeA"), t.Context()
	_, tooLarge := c.Deploy(ctx, strings.Repeat(" ", maxBodyBytes+1))
	for want, err := range map[int]error{
		400: c.Decide(ctx, "lima", client.Decision{Action: "greet"}),
		404: c.Decide(ctx, "pune", client.Decision{Action: "remove"}),
		413: tooLarge,
		422: c.Decide(ctx, "lima", client.Decision{Action: "remove"}),
	} {
		if status(err) != want {
			t.Errorf("got %d for %v, want %d", status(err), err, want)
		}
	}
}
