package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/machine"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/results"
	"github.com/weir-stream/weir/node/internal/runtime"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/node/internal/telemetry"
	"github.com/weir-stream/weir/shedding"
)

// Script is SQL text, and the name by which errors refer to it, if any.
type Script struct{ Name, Text string }

// Job is statements to run once, in this process alone.
type Job struct {
	// Scripts are applied in order, and each can use what the earlier ones create.
	Scripts []Script
	// CPU, Memory and Limit are as in Config.
	CPU    float64
	Memory int64
	Limit  func(cores float64, memory int64)
	// Format is table, jsonl or csv. The default is jsonl.
	Format string
	// NoFormulaGuard puts no apostrophe before CSV text that a spreadsheet would take for a formula.
	NoFormulaGuard bool
	// Stdin feeds a stdin table, and Stdout takes the results that go to no sink. Either may be nil.
	Stdin  io.Reader
	Stdout io.Writer
	// Warn and Progress may be nil, and may be called from any goroutine. Progress
	// is told, a few times a second, what share of the finite input has been read.
	Warn     func(message string)
	Progress func(share float64)
}

// Run runs a job until its input or ctx ends. The end of ctx is an error only
// if it cuts finite input short. Faults in SQL are *query.Error, and the
// failures of several queries are joined. Paths start at the working directory.
func Run(ctx context.Context, job Job) error {
	style, err := format.ParseStyle(cmp.Or(job.Format, "jsonl"))
	if err != nil {
		return configError{err}
	}
	stdout := &lineMerger{to: job.Stdout}
	if job.Stdout == nil {
		stdout.to = io.Discard
	}
	s, err := job.newSite(stdout.input())
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.Start(nil); err != nil {
		return err
	}
	if job.Progress != nil {
		defer watchProgress(s, job.Progress)()
	}
	console := site.Console{Warn: job.Warn, Results: func(columns []batch.Column) runtime.Output {
		return results.NewPrinter(stdout.input(), style, format.WriterOptions{NoFormulaGuard: job.NoFormulaGuard}, columns, false)
	}}
	if console.Warn == nil {
		console.Warn = func(string) {}
	}
	scripts, err := withModules(ctx, s, job.Scripts)
	if err != nil {
		return err
	}
	return s.Run(ctx, scripts, console)
}

// Explain describes how Run would run a job's queries, as the JSON that `weir explain --json` prints.
func Explain(ctx context.Context, job Job) (json.RawMessage, error) {
	s, err := job.newSite(io.Discard)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	scripts, err := withModules(ctx, s, job.Scripts)
	if err != nil {
		return nil, err
	}
	explanations, err := s.Explain(scripts)
	if err != nil {
		return nil, err
	}
	return json.Marshal(explanations)
}

func (job Job) newSite(stdout io.Writer) (*site.Site, error) {
	if err := checkBudget(job.CPU, job.Memory); err != nil {
		return nil, configError{err}
	}
	cores, memory := cmp.Or(job.CPU, machine.Cores()), cmp.Or(job.Memory, defaultMemory())
	if job.Limit != nil {
		job.Limit(cores, memory)
	}
	return site.New(site.Config{
		Name: plan.LocalSite, Cores: cores, MemoryBytes: memory, Shedder: defaultShedder, Floor: shedding.DefaultFloor,
		Files:  connector.Env{Stdin: job.Stdin, Stdout: stdout, Lookup: os.LookupEnv, Warn: job.Warn},
		Tracer: telemetry.Silent(), Log: slog.New(slog.DiscardHandler),
	})
}

func watchProgress(s *site.Site, report func(share float64)) (stop func()) {
	stopping := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		ticker := time.NewTicker(200 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				if done, total := s.Progress(); total > 0 {
					report(min(1, float64(done)/float64(total)))
				}
			case <-stopping:
				return
			}
		}
	})
	return func() {
		close(stopping)
		watching.Wait()
	}
}

// lineMerger lets several queries share one output without splitting each other's lines.
type lineMerger struct {
	mu sync.Mutex
	to io.Writer
}

type mergerInput struct {
	merger  *lineMerger
	partial []byte
}

func (m *lineMerger) input() io.Writer { return &mergerInput{merger: m} }

func (in *mergerInput) Write(p []byte) (int, error) {
	in.merger.mu.Lock()
	defer in.merger.mu.Unlock()
	end := bytes.LastIndexByte(p, '\n') + 1
	if end > 0 {
		lines := p[:end]
		if len(in.partial) > 0 {
			in.partial = append(in.partial, lines...)
			lines = in.partial
			in.partial = lines[:0]
		}
		if _, err := in.merger.to.Write(lines); err != nil {
			return 0, err
		}
	}
	in.partial = append(in.partial, p[end:]...)
	return len(p), nil
}
