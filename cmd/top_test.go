package cmd

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/testenv"
)

// crowded returns a reading in which later queries are served worse, and the last site is unreachable.
func crowded(sites, queries int) topReading {
	r := topReading{self: client.Self{Site: "oslo", Shedder: "fair"}}
	for i := range sites {
		r.sites = append(r.sites, client.Site{Name: fmt.Sprint("site", i), State: client.Up, Nodes: []client.Node{{CPUBudget: 2, CPUUsed: 1}}})
	}
	r.sites[sites-1].State = client.Unreachable
	for i := range queries {
		r.queries = append(r.queries, client.Query{Name: fmt.Sprint("q", i), State: "running", SIC: 1 - float64(i)/float64(queries), LagMS: 40})
	}
	return r
}

func TestTopPutsTheWorstFirst(t *testing.T) {
	r := crowded(2, 2)
	r.queries[1].Reason = "site0 is overloaded"
	r.queries = append(r.queries,
		client.Query{Name: "done", State: "finished", SIC: 0.1},
		client.Query{Name: "nearly", State: "running", SIC: 0.9999, LagMS: 12_345},
		client.Query{Name: "broken", State: "failed", SIC: 1, Reason: "division by zero"})
	var v topView
	v.update(r)
	const want = `oslo sheds by fair, sites up: 1 of 2, 00:00:00
worst SIC 0.50, Jain's index 0.926, 3 running, 2 below SIC 1, 1 failed

SITE   STATE        CPU               CORES
site0  up            50%  #####.....  1.00 of 2.00
site1  unreachable

QUERY   SIC                   LAG  REASON
broken  1.00  ##########     0 ms  failed: division by zero
q1      0.50  #####.....    40 ms  site0 is overloaded
nearly  0.99  #########.     12 s
q0      1.00  ##########    40 ms
done    0.10  #.........     0 ms  finished

q quits`
	if got := strings.Join(v.frame(80, 15), "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTopFitsAnyScreenAndAnyText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := crowded(rapid.IntRange(1, 40).Draw(t, "sites"), rapid.IntRange(0, 60).Draw(t, "queries"))
		text := rapid.StringOf(rapid.RuneFrom([]rune("a 東\x1b\n\t\u009b\u202e\u0301"))).Draw(t, "text")
		r.self.Site, r.sites[0].Name = text, text
		if len(r.queries) > 0 {
			r.queries[0] = client.Query{Name: text, State: text, Reason: text, SIC: rapid.Float64Range(-1, 2).Draw(t, "sic")}
		}
		var v topView
		v.update(r)
		if rapid.Bool().Draw(t, "trouble") {
			v.update(topReading{err: &client.Error{Message: text}})
		}
		v.scroll(topKey(rapid.IntRange(int(keyUp), int(keyEnd)).Draw(t, "key")))
		columns, height := rapid.IntRange(1, 200).Draw(t, "columns"), rapid.IntRange(1, 60).Draw(t, "height")
		lines := v.frame(columns, height)
		if len(lines) != height || slices.ContainsFunc(lines, func(line string) bool { return format.TextWidth(line) > columns }) {
			t.Fatalf("this does not fit:\n%s", strings.Join(lines, "\n"))
		}
		if all := strings.Join(append(lines, v.whole()...), ""); strings.ContainsFunc(all, unicode.IsControl) || strings.ContainsRune(all, '\u202e') {
			t.Fatalf("a control code got through: %q", all)
		}
	})
}

func TestTopScrollsThroughAThousandQueries(t *testing.T) {
	var v topView
	v.update(crowded(200, 1000))
	for _, step := range []struct {
		key  topKey
		want string
	}{{keyUp, "1 to 12"}, {keyPageDown, "13 to 24"}, {keyEnd, "989 to 1000"}, {keyDown, "989 to 1000"}, {keyUp, "988 to 999"}, {keyHome, "1 to 12"}} {
		v.scroll(step.key)
		if frame := strings.Join(v.frame(80, 24), "\n"); !strings.Contains(frame, ": "+step.want+" of 1000") || !strings.Contains(frame, "site199  unreachable") {
			t.Fatalf("want queries %s and the unreachable site in\n%s", step.want, frame)
		}
	}
}

func TestTopReadsKeys(t *testing.T) {
	for typed, want := range map[string][]topKey{
		"jkqj":                          {keyDown, keyUp, keyQuit},
		"x\x03j":                        {keyQuit},
		"\x1b[A\x1bOB\x1b[6~\x1b[F":     {keyUp, keyDown, keyPageDown, keyEnd, keyQuit},
		"\x1b[1;5G\x1bj\x1b\x1b[5~\x1b": {keyDown, keyPageUp, keyQuit},
	} {
		keys := make(chan topKey, len(typed)+1)
		readKeys(strings.NewReader(typed), keys)
		close(keys)
		var got []topKey
		for key := range keys {
			got = append(got, key)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gave %v, want %v", typed, got, want)
		}
	}
}

func TestTopOutlivesItsNodeAndRestoresTheScreen(t *testing.T) {
	var out bytes.Buffer
	keys, answers := make(chan topKey), []topReading{{err: client.ErrNoNode}, crowded(2, 3)}
	screen := topScreen{out: &out, interval: time.Millisecond, size: func() (int, int) { return 80, 24 }}
	screen.view.update(crowded(2, 2))
	screen.fetch = func(ctx context.Context) (r topReading) {
		if len(answers) == 0 {
			// Quitting must not wait for a node that hangs.
			keys <- keyQuit
			<-ctx.Done()
			return topReading{err: ctx.Err()}
		}
		r, answers = answers[0], answers[1:]
		return r
	}
	if err := screen.run(t.Context(), keys); err != nil {
		t.Fatal(err)
	}
	frames := strings.Split(out.String(), "\x1b[H")
	if len(frames) != 4 || frames[0] != enterScreen || !strings.HasSuffix(frames[3], leaveScreen) {
		t.Fatalf("want three frames on a screen of their own, got %q", frames)
	}
	if away := frames[2]; !strings.Contains(away, "gone away") || !strings.Contains(away, "2 running") {
		t.Errorf("want the last reading and an apology, got %q", away)
	}
	if back := frames[3]; strings.Contains(back, "gone away") || !strings.Contains(back, "3 running") {
		t.Errorf("want the new reading, got %q", back)
	}
}

func TestTopPrintsOneFrameIntoAPipe(t *testing.T) {
	binary := testenv.Binary(t)
	sites := clustertest.NewOf(t, binary)
	node, err := sites.Add(t.Context(), "oslo")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := node.Deploy(t.Context(), `CREATE TABLE ticks (n BIGINT) WITH (connector = 'generator', rate = 10);
		CREATE QUERY every_tick AS SELECT n FROM ticks`); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(binary, "top", "--api", node.API).CombinedOutput()
	if text := string(out); err != nil || !strings.Contains(text, "oslo sheds by fair") || !strings.Contains(text, "every_tick") || strings.Contains(text, "\x1b") {
		t.Errorf("got %q, %v", out, err)
	}
}
