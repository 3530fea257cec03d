//go:build linux

package faults

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

var (
	faults = flag.Int("faults", 12, "how many faults each seeded test inflicts")
	seed   = flag.Uint64("seed", 1, "the seed of the rows and the faults")
	long   = flag.Bool("long", false, "build weir a second time, and count on a machine that never stalls for the default max_lag")
)

const (
	longWait    = `wait = '10m'`
	sheddingOff = longWait + `, shedding = 'off'`
	// unhurried may shed, but not because the machine is busy for a moment.
	unhurried = longWait + `, max_lag = '10s'`
)

func lightLoad() workload { return workload{seed: *seed, batchRows: 8} }

func TestSeededFaultsChangeNoResult(t *testing.T) {
	t.Parallel()
	modes := map[string]string{"shedding off": sheddingOff, "not overloaded": unhurried}
	if *long {
		modes["not overloaded"] = longWait
	}
	for name, options := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, testenv.Binary(t), lightLoad(), options)
			tr.deploy(queries...)
			tr.suffer(*faults)
			tr.closeWindows()
			testenv.Must(t, tr.checkExact())
			testenv.Must(t, tr.checkUncontradicted())

			calm := newTrial(t, testenv.Binary(t), tr.workload, sheddingOff)
			calm.deploy(queries...)
			calm.replay(int(tr.limit.Load()))
			calm.closeWindows()
			testenv.Must(t, calm.checkExact())
			for i, w := range calm.watched {
				want, calmErr := w.tail.read()
				got, err := tr.watched[i].tail.read()
				testenv.Must(t, errors.Join(calmErr, err, sameRows(w.name+" without faults", valuesOf(got), valuesOf(want))))
				t.Logf("%s: %d rows", w.name, len(got))
			}
		})
	}
}

func TestSeededFaultsContradictNothingUnderShedding(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, testenv.Binary(t), workload{seed: *seed, batchRows: 48}, longWait, "--cpu", "0.15")
	tr.deploy(queries...)
	tr.deploy(costly)
	tr.suffer(*faults)

	// A closing row may be shed like any other, so they are sent until every source has kept one.
	var before, after atomic.Int64
	countShed := func(into *atomic.Int64) {
		into.Store(0)
		testenv.Must(t, tr.each(func(w *watched) error {
			total, err := tr.accounts(w)
			into.Add(total.Shed)
			return err
		}))
	}
	countShed(&after)
	testenv.Must(t, unless(after.Load() > 0, "nothing was shed"))
	kept := map[*watched]int64{}
	for _, w := range tr.watched {
		total, err := tr.accounts(w)
		testenv.Must(t, err)
		kept[w] = total.Kept - total.Late
		t.Logf("%s: kept %d, shed %d", w.name, total.Kept, total.Shed)
	}
	testenv.Await(t, func() error {
		before.Store(after.Load())
		tr.closeWindows()
		countShed(&after)
		return unless(after.Load() == before.Load(), "closing rows are still shed")
	})

	testenv.Must(t, tr.each(func(w *watched) error {
		if !w.counts {
			return nil
		}
		return testenv.Retry(func() error { return checkKept(w, kept[w]) })
	}))
	testenv.Must(t, tr.checkUncontradicted())
	testenv.Must(t, tr.each(func(w *watched) error { return checkSample(w, tr.answer(w)) }))
}

// checkKept checks that the rows which a query says it kept, and were not late, are each in one result.
func checkKept(w *watched, kept int64) error {
	results, err := w.tail.read()
	var counted int64
	for _, r := range results {
		n, notNumber := strconv.ParseInt(strings.Fields(r.values)[2], 10, 64)
		counted, err = counted+n, errors.Join(err, notNumber)
	}
	return errors.Join(err, unless(counted == kept, "its results count %d rows, and its sources %d", counted, kept))
}

// checkSample checks that no row comes twice, and that those which claim to be exact are.
func checkSample(w *watched, answer []string) error {
	exact, seen := map[string]bool{}, map[string]result{}
	for _, row := range answer {
		exact[row] = true
	}
	results, err := w.tail.read()
	for _, r := range results {
		identity := strings.Join(strings.Fields(r.values)[:w.identity], " ")
		if earlier, repeated := seen[identity]; repeated {
			return fmt.Errorf("%+v repeats %+v", r, earlier)
		}
		if seen[identity] = r; r.missing != "" || (w.raw || r.sic == 1) && !exact[r.values] {
			return fmt.Errorf("%+v is not in the computed answer", r)
		}
	}
	return errors.Join(err, unless(len(results) > 0, "it has no results"))
}

func TestSeededFaultsExposeABuildThatRepeatsRows(t *testing.T) {
	if !*long {
		t.Skip("it builds weir again: run it with -long")
	}
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "weir")
	build := exec.Command("go", "build", "-tags", "duplicates", "-o", binary, "./cmd/weir")
	build.Dir, build.Env = testenv.Root(t), append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	testenv.Must(t, unless(err == nil, "%v: %s", err, output))

	tr := newTrial(t, binary, lightLoad(), sheddingOff)
	// Repeated rows leave these queries no fewer results, so none is waited for in vain.
	tr.deploy(slices.DeleteFunc(slices.Clone(queries), func(q query) bool { return !q.counts && !q.raw })...)
	tr.suffer(12)
	tr.closeWindows()
	err = tr.each(func(w *watched) error { return w.tail.gives(tr.answer(w)) })
	testenv.Must(t, unless(errors.Is(err, errDiffers), "the comparison did not fail: %v", err))
	t.Logf("as it should, the comparison fails:\n%v", err)
}
