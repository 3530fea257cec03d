package runtime

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/ledger"
	"github.com/weir-stream/weir/internal/shed"
)

// State is where a query is in its life.
type State string

// The states of a query.
const (
	Starting State = "starting"
	Running  State = "running"
	Finished State = "finished"
	Failed   State = "failed"
)

// recently is the time that a status's SIC and CPU cover.
const recently = 10 * batch.Second

// Status says how a query is doing.
type Status struct {
	State State
	SIC   float64
	Lag   batch.Duration
	// Reason says why SIC is below 1, rows were left out, or the query failed.
	Reason      string
	Sources     []SourceStatus
	Checkpoints CheckpointStatus
	Operators   []OperatorStatus
}

// SourceStatus says how one of a query's sources is doing.
type SourceStatus struct {
	Site, Table string
	// Counts and Missed cover the query's whole life.
	Counts
	Missed int64
	// Withheld is at least how many rows were in groups too small to leave their site.
	Withheld int64
	// SIC and Cores cover the last ten seconds.
	SIC, Cores float64
	// Reason says why SIC is below 1, and Uncounted that the query's leaves it out.
	Reason    string
	Uncounted bool
	// Resent counts the edges that began with output which the host had kept, and
	// Reread those for which it had to read the table again.
	Resent, Reread int64
}

// sample is a source's totals at one time.
type sample struct {
	at            batch.Time
	offered, kept int64
	cpu           batch.Duration
}

// history holds a sample for about each of the last ten seconds.
type history struct{ samples []sample }

func (h *history) record(at batch.Time, before, m marker) {
	const spacing = 900 * batch.Millisecond
	if len(h.samples) == 0 {
		h.samples = append(h.samples, sample{at.Add(-spacing), before.counts.Offered, before.counts.Kept, before.cpu})
	}
	if between(h.samples[len(h.samples)-1].at, at) >= spacing {
		h.samples = append(h.samples, sample{at, m.counts.Offered, m.counts.Kept, m.cpu})
	}
	for len(h.samples) > 2 && between(h.samples[0].at, at) > recently+batch.Second/2 {
		h.samples = slices.Delete(h.samples, 0, 1)
	}
}

// Status returns the query's present status.
func (q *Query) Status() Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := Status{State: q.state, Lag: q.lag, Checkpoints: q.checkpoints, Operators: q.operators}
	var reasons []string
	give := func(reason string) {
		if reason != "" && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	if q.writingSince != 0 && between(q.writingSince, now()) > q.plan.Options.MaxLag {
		give("its sink is not taking results")
	}
	if q.spec.Shard != nil && q.state == Running {
		if trouble := q.spec.Shard.Trouble(); trouble != nil {
			give("results wait for a checkpoint: " + trouble.Error())
		}
	}
	for _, o := range q.operators {
		give(o.Bottleneck)
	}
	var total SourceStatus
	counted := 0
	for _, in := range q.inlets {
		source := in.status()
		total.add(source.Counts)
		total.Missed += source.Missed
		if source.Uncounted = in.link == retired || in.scan.Static && source.SIC >= 1; !source.Uncounted {
			s.SIC += source.SIC
			counted++
			source.Reason = in.explain(source)
			give(source.Reason)
		}
		s.Sources = append(s.Sources, source)
		give(in.withholding(source))
	}
	if s.SIC = roundShare(s.SIC / float64(max(1, counted))); counted == 0 {
		give("no site shares its tables any more")
	}
	if least := q.plan.Options.MinSIC; s.SIC < least*0.98 {
		give(fmt.Sprintf("min_sic of %g cannot be met", least))
	}
	for _, oddity := range total.Oddities() {
		give(oddity)
	}
	if s.Reason = strings.Join(reasons, "; "); q.err != nil {
		s.Reason = q.err.Error()
	}
	return s
}

// Oddities describes the rows that were neither shed nor used as expected.
func (s SourceStatus) Oddities() []string {
	var oddities []string
	for _, kind := range []struct {
		rows      int64
		one, many string
	}{
		{s.Late, "row was late (its window had closed, or it had no time)", "rows were late (their window had closed, or they had no time)"},
		{s.Missed, "row missed its window, which had waited long enough", "rows missed their window, which had waited long enough"},
		{s.Malformed, "row was malformed", "rows were malformed"},
		{s.Ahead, "row had a time in the future, and was kept", "rows had a time in the future, and were kept"},
	} {
		if kind.rows == 1 {
			oddities = append(oddities, "1 "+kind.one)
		} else if kind.rows > 1 {
			oddities = append(oddities, fmt.Sprintf("%d %s", kind.rows, kind.many))
		}
	}
	return oddities
}

func (in *Inlet) status() SourceStatus {
	s := SourceStatus{Site: in.source.Site, Table: in.scan.Table, Counts: in.earlier, Missed: in.missed, Withheld: in.latest.withheld, SIC: 1}
	s.add(in.latest.counts)
	s.Late, s.Resent, s.Reread = s.Late+in.late, in.latest.resent, in.latest.reread
	if in.link != connected && in.link != pending || in.latest.down != "" {
		s.SIC = 0
	}
	if samples := in.history.samples; len(samples) > 0 {
		first, counts := samples[0], in.latest.counts
		if offered := counts.Offered - first.offered; offered > 0 && in.latest.down == "" {
			s.SIC = roundShare(max(0, float64(counts.Kept-first.kept)/float64(offered)))
		}
		s.SIC = roundShare(s.SIC * (1 - in.recentAbsence()))
		if in.latest.watermark != batch.MaxTime {
			s.Cores = max(0, (in.latest.cpu-first.cpu).Seconds()/between(first.at, samples[len(samples)-1].at+1).Seconds())
		}
	}
	return s
}

// recentAbsence returns the share of the last ten seconds in which the source was lost.
func (in *Inlet) recentAbsence() float64 {
	present := now()
	return ledger.Overlap(batch.Span{Start: present.Add(-recently), End: present}, in.lastAbsence)
}

func (in *Inlet) explain(s SourceStatus) string {
	switch {
	case in.reason != "":
		return in.reason
	case in.latest.down != "":
		return fmt.Sprintf("%s at %s is missing: %s", s.Table, s.Site, in.latest.down)
	case in.curbed(s) != "":
		return in.curbed(s)
	case in.query.plan.Options.Exact && in.latest.lag > in.query.plan.Options.MaxLag && !in.over():
		return fmt.Sprintf("%s is %.0f s behind, since shedding is off", s.Site, in.latest.lag.Seconds())
	case s.SIC == 1:
		return ""
	case in.recentAbsence() > 0:
		return s.Site + " was missing for some of the last 10 seconds"
	case in.latest.rate == shed.KeepAll:
		return "rows from " + s.Site + " were shed in the last 10 seconds, but no longer are"
	case in.latest.cause == fullEdge:
		return "rows from " + s.Site + " come faster than the link or the sink can take them"
	case in.latest.cause == limitedByHome && in.intake.point.Keep > 0 && in.intake.point.Keep < in.intake.point.Ceiling:
		return in.query.engine.site + " is overloaded"
	case in.latest.cause == limitedByHome:
		return "all sides of a join keep the same keys, and one of them is overloaded"
	default:
		return s.Site + " is overloaded"
	}
}

// Census returns how many sources count in the query's SIC, and how many of
// those have been read to their end.
func (q *Query) Census() (sources, complete int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, in := range q.inlets {
		if in.link != retired && !in.scan.Static {
			sources++
			if in.latest.watermark == batch.MaxTime {
				complete++
			}
		}
	}
	return sources, complete
}

// curbed says how a host's policy holds a source down, if it does.
func (in *Inlet) curbed(s SourceStatus) string {
	m := &in.latest
	curbs := m.curbs &^ curbGroups
	behind := in.query.plan.Options.Exact && m.lag > in.query.plan.Options.MaxLag
	if s.SIC == 1 && !behind {
		if curbs &= CurbCPU | CurbMemory; !m.canWait {
			return ""
		}
	}
	switch {
	case curbs == 0 || in.over():
		return ""
	case behind:
		return fmt.Sprintf("%s is %.0f s behind, since its policy holds this site's queries down (%s)", s.Site, m.lag.Seconds(), curbs)
	}
	return fmt.Sprintf("the policy of %s holds this site's queries down (%s)", s.Site, curbs)
}

// withholding says that a host keeps small groups to itself, if it does.
func (in *Inlet) withholding(s SourceStatus) string {
	switch {
	case s.Withheld > 0:
		return fmt.Sprintf("%s withheld at least %d rows, in groups below its min_group_rows", s.Site, s.Withheld)
	case in.latest.curbs&curbGroups != 0:
		return s.Site + " withholds groups below its min_group_rows"
	}
	return ""
}
