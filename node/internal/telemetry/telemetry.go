// Package telemetry sets up OpenTelemetry from the standard OTEL_* variables.
// Without an endpoint among them it does nothing, and contacts no one. It sets no
// global, so that nodes can share a process.
package telemetry

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

const scope = "github.com/weir-stream/weir"

// Silent returns a tracer that records nothing.
func Silent() trace.Tracer { return noop.NewTracerProvider().Tracer(scope) }

// Start returns a node's tracer, and a function that sends its last spans.
func Start(ctx context.Context, site, nodeID string) (tracer trace.Tracer, stop func(), err error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" ||
		os.Getenv("OTEL_TRACES_EXPORTER") == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return Silent(), func() {}, nil
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("the OTEL_EXPORTER_OTLP_* variables are wrong: %w", err)
	}
	origin, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", "weir"),
		attribute.String("service.instance.id", nodeID),
		attribute.String("weir.site", site),
	), resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES is wrong: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(origin))
	return provider.Tracer(scope), func() {
		// A collector that is down must not hold up a node that is stopping.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx)
	}, nil
}
