package telemetry

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	tracesdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-stream/weir/internal/client"
)

func setOnly(t *testing.T, variables string) {
	for _, set := range os.Environ() {
		if name, _, _ := strings.Cut(set, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for set := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(set, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

var quiet = slog.New(slog.DiscardHandler)

func TestVariablesChooseTheExporters(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://collector.invalid "
	for variables, want := range map[string]string{
		"":                            "/",
		"EXPORTER_OTLP_PROTOCOL=grpc": "/",
		endpoint:                      overHTTP + "/" + overHTTP,
		"TRACES_EXPORTER=otlp":        overHTTP + "/",
		"EXPORTER_OTLP_METRICS_ENDPOINT=https://collector.invalid/m":  "/" + overHTTP,
		endpoint + "SDK_DISABLED=TRUE":                                "/",
		endpoint + "TRACES_EXPORTER=none METRICS_EXPORTER=prometheus": "/",
		endpoint + "EXPORTER_OTLP_TRACES_PROTOCOL=grpc":               "grpc/" + overHTTP,
		endpoint + "TRACES_EXPORTER=zipkin":                           "wrong/" + overHTTP,
		endpoint + "EXPORTER_OTLP_PROTOCOL=smoke":                     "wrong/wrong",
		"EXPORTER_OTLP_ENDPOINT=collector.invalid:4317":               "wrong/wrong",
	} {
		setOnly(t, variables)
		var got []string
		for _, signal := range []string{"TRACES", "METRICS"} {
			protocol, err := protocolFor(signal)
			if err != nil {
				protocol = "wrong"
			}
			got = append(got, protocol)
		}
		if strings.Join(got, "/") != want {
			t.Errorf("%q gave %q", variables, got)
		}
	}
}

func TestWithoutVariablesNothingRuns(t *testing.T) {
	setOnly(t, "")
	before := runtime.NumGoroutine()
	signals := Start(t.Context(), "a", "n", quiet)
	if _, span := signals.Tracer.Start(t.Context(), "x"); span.IsRecording() || runtime.NumGoroutine() > before || signals.shutdowns != nil {
		t.Error("something was started")
	}
}

func TestHeadersAreSentAndLogsNameTheSpan(t *testing.T) {
	keys := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { keys <- r.URL.Path + " " + r.Header.Get("Key") }))
	defer server.Close()
	setOnly(t, "EXPORTER_OTLP_TRACES_ENDPOINT="+server.URL+"/spans EXPORTER_OTLP_HEADERS=key=open%20sesame BSP_SCHEDULE_DELAY=1")
	signals := Start(t.Context(), "a", "n", quiet)
	defer signals.Stop()
	ctx, span := signals.Tracer.Start(t.Context(), "x")
	span.End()
	if got := <-keys; got != "/spans open sesame" {
		t.Errorf("got %q", got)
	}
	var text bytes.Buffer
	WithSpans(slog.New(slog.NewJSONHandler(&text, nil))).With("a", 1).InfoContext(ctx, "m")
	if id := span.SpanContext(); !strings.Contains(text.String(), fmt.Sprintf(`"trace_id":"%s","span_id":"%s"`, id.TraceID(), id.SpanID())) {
		t.Errorf("the log is %s", &text)
	}
}

func TestAGuestCannotMakeAHostTraceMore(t *testing.T) {
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled})
	ask := tracesdk.SamplingParameters{ParentContext: trace.ContextWithRemoteSpanContext(context.Background(), parent), TraceID: parent.TraceID(), Kind: trace.SpanKindServer}
	for variables, bounds := range map[string][2]int{
		"": {guestBurst, 500}, "TRACES_SAMPLER=parentbased_always_off": {0, 0}, "TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0": {0, 0},
	} {
		setOnly(t, variables)
		s, sampled := newSampler(quiet), 0
		for range 1000 {
			sampled += int(truth(s.ShouldSample(ask).Decision != tracesdk.Drop))
		}
		if sampled < bounds[0] || sampled > bounds[1] {
			t.Errorf("%q sampled %d", variables, sampled)
		}
	}
}

func TestSeriesAreBoundedAndEachRowCountsOnce(t *testing.T) {
	const count = 1000
	worst, rows := 0, int64(0)
	m := newMetrics("a")
	m.Watch(func() Status {
		s := Status{Leader: true}
		for i := range count {
			name := fmt.Sprint("n", i)
			s.Queries = append(s.Queries, client.Query{Name: name, State: running, SIC: 1 - truth(i == worst)/2, Sources: []client.Source{{Kept: rows}}})
			s.Sites, s.Guests = append(s.Sites, client.Site{Name: name, State: client.Up}), append(s.Guests, client.Guest{Site: name})
		}
		s.Sites[worst].State = client.Unreachable
		return s
	})
	last, risen := map[string]float64{}, 0.0
	// The counts go back once, as they do after a recovery.
	for step, now := range []int64{0, 10, 20, 15, 25} {
		worst, rows = count-1-step, now
		r := m.gather()
		for _, f := range r.families {
			if len(f.series) > mostQueries+1 {
				t.Fatalf("%s has %d series", f.name, len(f.series))
			}
		}
		for _, name := range []string{"weir.query.sic", "weir.peer.up"} {
			if series := r.named[name].series; series[0].values[1] != fmt.Sprint("n", worst) || series[len(series)-1].values[1] != others {
				t.Errorf("%s goes from %v to %v", name, series[0], series[len(series)-1])
			}
		}
		for _, s := range r.named["weir.query.rows.kept"].series {
			if s.value < last[s.values[1]] {
				t.Errorf("%v fell", s)
			}
			risen, last[s.values[1]] = risen+s.value-last[s.values[1]], s.value
		}
	}
	if risen != 30*count {
		t.Errorf("the counters rose by %v", risen)
	}
}

func TestAQueryWhoseSinkWaitsIsAlwaysNamed(t *testing.T) {
	m := newMetrics("a")
	m.Watch(func() (s Status) {
		for i := range mostQueries {
			s.Queries = append(s.Queries, client.Query{Name: fmt.Sprint("n", i), State: running, SIC: 0.5})
		}
		s.Queries = append(s.Queries, client.Query{Name: "stuck", State: running, SIC: 1, SinkWaiting: true})
		return s
	})
	for _, s := range m.gather().named["weir.query.sink.waiting"].series {
		if s.value != truth(s.values[1] == "stuck") {
			t.Errorf("there is the series %v", s)
		}
	}
}
