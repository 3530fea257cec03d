package admissions

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/storage"
)

func TestAFloodPushesOutOnlyItsOwnEntriesAndAllSurviveARestart(t *testing.T) {
	store, err := storage.Open(t.TempDir(), nil)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, store.Close()) }()
	log, err := Open(store, "n")
	testenv.Must(t, err)
	for range 3 {
		log.Add(client.Admission{Site: "quiet", Table: "t", Query: "q", Verdict: client.Admitted})
	}
	escaped := strings.Repeat("<", 1<<10)
	for i := range 3 * pages * pageSlots {
		log.Add(client.Admission{Site: strings.Repeat("x", 64), Table: fmt.Sprint(i, escaped), Verdict: client.Refused, Reason: escaped})
	}
	testenv.Must(t, log.Save())
	again, err := Open(store, "n")
	testenv.Must(t, err)
	list := again.List()
	if first := list[0]; len(list) != pages*pageSlots || first.Site != "quiet" || first.Count != 3 || first.Query != "q" {
		t.Errorf("%d entries, of which the first is %+v", len(list), first)
	}
	if !slices.Equal(list, log.List()) {
		t.Error("the log changed in a restart")
	}
}
