//go:build linux

package nodes

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
)

func TestAnyNodeAnswersAnyCall(t *testing.T) {
	t.Parallel()
	oslo, ctx := newSite(t, 3), t.Context()
	oslo.deploy(httpTable("events") + copies.query("copied", "events", exact))
	var posted int64
	for i, n := range oslo.nodes {
		// Each call must see the last at once, though that went to another node.
		next, third := oslo.nodes[(i+1)%3], oslo.nodes[(i+2)%3]
		n.deploy(t, httpTable("brief")+copies.query("briefly", "brief", exact))
		testenv.Must(t, light.post(ctx, next.Client, "brief", 0))
		briefly := startTail(t, third, "briefly", copies)
		briefly.reach(int64(light.rows))
		briefly.stop()
		if plan, err := next.ExplainQuery(ctx, "briefly"); err != nil || len(plan.Fragments) == 0 {
			t.Errorf("explaining gave %+v, %v", plan, err)
		}
		if queries, err := third.Queries(ctx); err != nil || len(queries) != 2 || len(queries[0].Sources) != 1 || len(queries[1].Sources) != 1 {
			t.Errorf("the queries are %+v, %v", queries, err)
		}
		testenv.Must(t, next.Drop(ctx, "briefly"))
		wantRefusal(t, third.Tail(ctx, "briefly", url.Values{}, &strings.Builder{}), http.StatusNotFound, "briefly")
		third.deploy(t, "DROP TABLE brief;")
		wantRefusal(t, light.post(ctx, n.Client, "brief", 0), http.StatusNotFound, "brief")
		if tables, err := next.Tables(ctx); err != nil || len(tables) != 1 {
			t.Errorf("the tables are %+v, %v", tables, err)
		}
		testenv.Must(t, light.post(ctx, n.Client, "events", posted))
		posted += int64(light.rows)
		startTail(t, n, "copied", copies).reach(posted)
	}

	follower := oslo.without(oslo.leader())[0]
	token, err := follower.Invite(ctx, 1)
	testenv.Must(t, err)
	lima := oslo.neighbour("lima", "--join", token)
	lima.awaitTable("oslo.events")
	(&site{t: t, cluster: oslo.cluster, nodes: []*node{follower}}).grow()
}

func TestDeploymentsAtOnceAllTakeEffect(t *testing.T) {
	t.Parallel()
	const each = 8
	oslo := newSite(t, 3)
	oslo.deploy(httpTable("events"))
	var deploying sync.WaitGroup
	for i, n := range oslo.nodes {
		for j := range each {
			deploying.Go(func() {
				if _, err := n.Deploy(t.Context(), copies.query(fmt.Sprintf("q%d_%d", i, j), "events", exact)); err != nil {
					t.Error(err)
				}
			})
		}
	}
	deploying.Wait()
	testenv.Must(t, light.post(t.Context(), oslo.nodes[0].Client, "events", 0))
	for i, n := range oslo.nodes {
		for j := range each {
			startTail(t, n, fmt.Sprintf("q%d_%d", i, j), copies).reach(int64(light.rows))
		}
	}
	oslo.settle()
}

func TestASiteGrowsRestartsAndShrinks(t *testing.T) {
	t.Parallel()
	oslo := newSite(t, 1)
	founder, lines := oslo.nodes[0], int64(0)
	addLines := func() int64 {
		f, err := os.OpenFile(filepath.Join(founder.Files, "log.jsonl"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		testenv.Must(t, err)
		_, err = f.Write(light.body(lines))
		testenv.Must(t, errors.Join(err, f.Close()))
		lines += int64(light.rows)
		return lines
	}
	testenv.Must(t, os.WriteFile(filepath.Join(founder.Files, "log.jsonl"), nil, 0o600))
	oslo.deploy(httpTable("events") + `CREATE TABLE log ` + columns + ` WITH (path = 'log.jsonl', follow = 'true');` +
		copies.query("logged", "log", exact) + copies.query("copied", "events", exact) +
		sums.query("summed", "events", exact) + running.query("totals", "events", exact))
	var posted int64
	// work posts and reads through one node while something happens.
	work := func(through *node, meanwhile func()) {
		events := resumePosting(t, "events", light, posted, through)
		tails := []*tail{startTail(t, through, "copied", copies), startTail(t, through, "summed", sums), startTail(t, through, "totals", running)}
		logged := startTail(t, through, "logged", copies)
		events.advance(tails...)
		logged.reach(addLines())
		meanwhile()
		events.advance(tails...)
		logged.reach(addLines())
		for _, l := range append(tails, logged) {
			l.stop()
		}
		events.stop()
		posted = events.count()
		if oslo.reader("log") != founder {
			t.Error("the file table has left its files")
		}
	}

	work(founder, func() {
		oslo.grow()
		oslo.grow()
		oslo.settle()
	})
	work(oslo.nodes[1], func() {
		founder.Kill()
		oslo.nodes = oslo.without(founder)
		testenv.Await(t, func() error {
			tables, err := oslo.nodes[0].Tables(t.Context())
			if err == nil && slices.ContainsFunc(tables, func(table client.Table) bool { return table.Node == founder.id }) {
				return fmt.Errorf("the dead node has some of %+v", tables)
			}
			return err
		})
		addLines()
		oslo.restart(founder)
		oslo.nodes = append([]*node{founder}, oslo.nodes...)
		oslo.settle()
	})
	for _, end := range []func(*node){(*node).Kill, (*node).Stop} {
		for _, n := range oslo.nodes {
			end(n)
		}
		oslo.restart(oslo.nodes...)
		work(oslo.nodes[1], oslo.settle)
	}

	leaver := oslo.nodes[2]
	work(oslo.nodes[1], func() {
		_, err := leaver.RemoveNode(t.Context(), leaver.id, false)
		testenv.Must(t, err)
		select {
		case <-leaver.Exited():
		case <-time.After(testenv.Patience):
			t.Fatal("the removed node is still running")
		}
		oslo.nodes = oslo.without(leaver)
		oslo.settle()
	})
	wantWords(t, leaver.Log(), "was removed from its site")
	if err := leaver.Start(oslo.starting()); err == nil || strings.Count(err.Error(), "was removed from its site") < 2 {
		t.Errorf("starting the removed node gave %v", err)
	}
}

func TestWithoutAMajority(t *testing.T) {
	t.Parallel()
	oslo, ctx := newSite(t, 3), t.Context()
	oslo.deploy(httpTable("events") + copies.query("copied", "events", exact))
	oslo.settle()
	last := oslo.reader("events")
	testenv.Must(t, light.post(ctx, last.Client, "events", 0))
	others := oslo.without(last)
	// Paused first, neither can help the last node to do without the other.
	for _, n := range others {
		n.pause(t)
	}
	for _, n := range others {
		n.Kill()
	}

	var calling sync.WaitGroup
	var deploying, inviting, removing, posting error
	calling.Go(func() { _, deploying = last.Deploy(ctx, httpTable("more")) })
	calling.Go(func() { _, inviting = last.InviteNode(ctx, 1) })
	calling.Go(func() { _, removing = last.RemoveNode(ctx, others[0].id, false) })
	calling.Go(func() { posting = light.post(ctx, last.Client, "events", int64(light.rows)) })
	calling.Wait()
	for _, err := range []error{deploying, inviting, removing} {
		wantRefusal(t, err, http.StatusServiceUnavailable, "majority of the site's voting nodes")
	}
	wantRefusal(t, posting, http.StatusServiceUnavailable, "table events", "cut off")
	oslo.nodes = []*node{last}
	if q := oslo.query("copied"); q.Reason == "" {
		t.Errorf("no reason is given: %+v", q)
	}

	oslo.restart(others[0])
	events := resumePosting(t, "events", light, int64(light.rows), last)
	events.advance(startTail(t, last, "copied", copies))
}
