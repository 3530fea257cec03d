package client

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestFragmentsAndPlacementsGiveAReason(t *testing.T) {
	e := Explanation{Fragments: []Fragment{{Reason: "beside cpu"}}}
	e.Place(&Placement{Site: "oslo", Reason: "it is pinned"})
	text, err := json.Marshal(e)
	for _, want := range []string{`"reason":"beside cpu"`, `"reason":"it is pinned"`} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s: %v", text, want, err)
		}
	}
}
