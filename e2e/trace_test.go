package e2e

import (
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/weir-stream/weir/internal/cluster"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
	"github.com/weir-stream/weir/internal/testenv"
)

type span struct{ site, name, trace, id, parent string }

// spanSink takes spans as an OTLP collector does.
type spanSink struct {
	mu    sync.Mutex
	spans []span
}

func (s *spanSink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		var site string
		for _, attribute := range resource.GetResource().GetAttributes() {
			if attribute.GetKey() == "weir.site" {
				site = attribute.GetValue().GetStringValue()
			}
		}
		for _, scope := range resource.GetScopeSpans() {
			for _, one := range scope.GetSpans() {
				s.spans = append(s.spans, span{site, one.GetName(), hex.EncodeToString(one.GetTraceId()), string(one.GetSpanId()), string(one.GetParentSpanId())})
			}
		}
	}
}

// tracedCluster returns one whose nodes send their spans to the sink at once.
func tracedCluster(t *testing.T) (*cluster.Cluster, *spanSink) {
	t.Helper()
	sink := &spanSink{}
	server := httptest.NewServer(sink)
	t.Cleanup(server.Close)
	sites := clustertest.New(t)
	sites.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, "OTEL_BSP_SCHEDULE_DELAY=100"}
	return sites, sink
}

func TestADeploymentIsOneTraceAcrossSites(t *testing.T) {
	t.Parallel()
	sites, sink := tracedCluster(t)
	for _, site := range []string{"a", "b", "c"} {
		clustertest.Deploy(t, clustertest.AddSite(t, sites, site), tickTable)
	}
	trace := clustertest.Deploy(t, sites.Nodes[0], countTicks).TraceID

	want := []string{"a: deploy", "a: open fragments", "a: open fragments", "a: plan", "a: store in catalog", "b: host fragments", "c: host fragments"}
	var spans []span
	testenv.Eventually(t, "all spans arrived", func() bool {
		sink.mu.Lock()
		defer sink.mu.Unlock()
		spans = slices.DeleteFunc(slices.Clone(sink.spans), func(s span) bool { return s.trace != trace })
		return len(spans) >= len(want)
	})
	var got []string
	for _, s := range spans {
		got = append(got, s.site+": "+s.name)
		if hasParent := slices.ContainsFunc(spans, func(p span) bool { return p.id == s.parent }); hasParent == (s.name == "deploy") {
			t.Errorf("%s at %s is not in its place in the trace", s.name, s.site)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
