package backup

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/weir-stream/weir/node/internal/replica"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/storage"
)

// mostAttempts is how often a backup begins before it gives way to deployments.
const mostAttempts = 4

// Source is a running site, as one of its voters sees it.
type Source struct {
	Site          string
	Key, Settings []byte
	Catalog       *storage.Catalog
	// Export is that of a replica.Keeper.
	Export func(ctx context.Context, unit string, visit func(key, value []byte) error) error
}

// Write writes a backup. If it fails, what it has written says why, and cannot be restored.
//
// Each unit is as it was at one moment. Queries come before tables, so that no
// query is ahead of its input. The caller keeps that input from being trimmed meanwhile.
func Write(ctx context.Context, to io.Writer, from Source) error {
	w := newWriter(to)
	err := from.writeSettled(ctx, w)
	if err != nil {
		_ = w.record(failureKind, []byte(err.Error())) // The first error says more.
		return err
	}
	return w.record(endKind)
}

func (s Source) writeSettled(ctx context.Context, w *writer) error {
	if err := s.Catalog.Sync(ctx); err != nil {
		return err
	}
	for range mostAttempts {
		before := site.Deployments(s.Catalog)
		failure := s.write(ctx, w)
		if w.err != nil {
			return w.err
		}
		if err := s.Catalog.Sync(ctx); err != nil {
			return err
		}
		if site.Deployments(s.Catalog) == before {
			return failure
		}
	}
	return fmt.Errorf("a deployment came between, %d times over: try again when there are none", mostAttempts)
}

func (s Source) write(ctx context.Context, w *writer) error {
	_ = w.record(beginKind, []byte(s.Site), []byte(time.Now().UTC().Format(time.RFC3339)), s.Key, s.Settings) // The writer keeps its error.
	for _, e := range s.Catalog.List() {
		_ = w.record(entryKind, []byte(e.Kind), []byte(e.Name), e.Value)
	}
	units := replica.Units(s.Catalog)
	for _, queries := range []bool{true, false} {
		for _, unit := range units {
			if site.IsQueryUnit(unit) != queries {
				continue
			}
			if err := w.record(unitKind, []byte(unit)); err != nil {
				return err
			}
			if err := s.Export(ctx, unit, func(key, value []byte) error { return w.record(pairKind, key, value) }); err != nil {
				return err
			}
		}
	}
	return w.err
}
