package client

import (
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
)

func TestAStreamSurvivesBeingCutAtAnyByte(t *testing.T) {
	texts := map[string][]string{
		"jsonl": {"", `{"k":"\""}` + "\n", `{"k":2}` + "\n", `{"k":3}` + "\n"},
		"csv":   {"\"k\nk\",_seq\n", "\"a\n\"\"\nb\",1\n", ",2\n", "\"\",3\n"},
		"table": {"k  _seq\n-  ----\n", "\"     1\n", "b     2\n", "c     3\n"},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for style, parts := range texts {
		for range 300 {
			var got strings.Builder
			s := NewStream(url.Values{"format": {style}, "from": {"1"}}, &got)
			for s.Next() < int64(len(parts)) {
				options := s.Options()
				from, _ := strconv.Atoi(options.Get("from"))
				answer := strings.Join(parts[from:], "")
				if options.Get("header") != "false" {
					answer = parts[0] + answer
				}
				err := s.Begin(http.Header{SeqHeader: {options.Get("from")}, GenerationHeader: {"7"}})
				for answer = answer[:random.IntN(len(answer)+1)]; answer != "" && err == nil; {
					var n int
					n, err = s.Write([]byte(answer[:1+random.IntN(len(answer))]))
					answer = answer[n:]
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			if want := strings.Join(parts, ""); got.String() != want {
				t.Fatalf("got %q, want %q", &got, want)
			}
		}
	}
}
