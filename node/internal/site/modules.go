package site

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
	"github.com/weir-stream/weir/storage"
)

const (
	// moduleKind has an entry, under its hash, for each module that a function or a query
	// names: packedVersion, and then the module in gzip. It travels on links that way too.
	moduleKind    storage.Kind = "site/module"
	packedVersion byte         = 1
	// maxStoredModules is the most bytes of those entries.
	maxStoredModules = 64 << 20

	// maxSpareModules is the most that a node holds for another site, or for deployments that have yet to come.
	maxSpareModules = 16
	// moduleLife is how long it holds one that nothing uses.
	moduleLife = 2 * time.Minute
)

// moduleKey has the site that supplied a module, so that none can run another's by knowing its hash.
type moduleKey struct{ site, hash string }

// heldModule is a module that this node has, or has asked for. Site.mu guards it.
type heldModule struct {
	// Module is nil until its bytes have come. packed is set only for this site's.
	*query.Module
	packed []byte
	usedAt time.Time
	// arriving says that its bytes have come, and that it waits for its site's turn to be compiled.
	arriving bool
	turn     *sync.Mutex
	// waiting are the nodes to tell when it is ready.
	waiting []*peer
}

func (m *heldModule) ready() bool {
	if m == nil || m.Module == nil {
		return false
	}
	select {
	case <-m.Ready():
		return true
	default:
		return false
	}
}

func hashOf(code []byte) string {
	sum := sha256.Sum256(code)
	return hex.EncodeToString(sum[:])
}

func pack(code []byte) []byte {
	packed := bytes.NewBuffer([]byte{packedVersion})
	w := gzip.NewWriter(packed)
	_, _ = w.Write(code) // A buffer never fails.
	_ = w.Close()
	return packed.Bytes()
}

// unpack returns the module that has a hash, or an error.
func unpack(packed []byte, hash string) ([]byte, error) {
	if len(packed) == 0 || packed[0] != packedVersion {
		return nil, errors.New("the module was packed by a newer weir: upgrade weir")
	}
	r, err := gzip.NewReader(bytes.NewReader(packed[1:]))
	var code []byte
	if err == nil {
		code, err = io.ReadAll(io.LimitReader(r, plan.MaxModuleBytes))
	}
	if err != nil || hashOf(code) != hash {
		return nil, errors.New("the module does not match its hash")
	}
	return code, nil
}

// AddModule compiles a module, and holds it for deployments that soon name its hash,
// which it returns. If the module is unfit, those say why.
func (s *Site) AddModule(ctx context.Context, code []byte) (hash string, err error) {
	if len(code) > plan.MaxModuleBytes {
		return "", fmt.Errorf("the module is over the limit of %d MiB", plan.MaxModuleBytes>>20)
	}
	hash = hashOf(code)
	select {
	case <-s.holdOwn(hash, code, pack(code)).Ready():
		return hash, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (s *Site) holdOwn(hash string, code, packed []byte) *heldModule {
	held := &heldModule{Module: query.LoadModule(code, s.config.ModuleCache), packed: packed, usedAt: time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := moduleKey{s.config.Name, hash}
	if old := s.modules[key]; old != nil && len(old.waiting) > 0 {
		held.waiting = old.waiting
		s.tellWhenReady(key, held)
	}
	s.makeRoom()
	s.modules[key] = held
	return held
}

// makeRoom drops the oldest of this site's modules that the catalog lacks, if there are too many. The caller holds s.mu.
func (s *Site) makeRoom() {
	if s.config.Catalog == nil || len(s.modules) < maxSpareModules {
		return
	}
	var spare []moduleKey
	stored := s.defined.modules(functionKind, queryKind)
	for key := range s.modules {
		if key.site == s.config.Name && !slices.Contains(stored, key.hash) && !slices.Contains(s.arrivingModules, key.hash) {
			spare = append(spare, key)
		}
	}
	if len(spare) >= maxSpareModules {
		delete(s.modules, slices.MinFunc(spare, func(a, b moduleKey) int { return s.modules[a].usedAt.Compare(s.modules[b].usedAt) }))
	}
}

// ownModule returns one that a client has added, or that the catalog has. The caller does not hold s.mu.
func (s *Site) ownModule(hash string) (*heldModule, error) {
	s.mu.Lock()
	held := s.modules[moduleKey{s.config.Name, hash}]
	if held != nil && held.packed != nil {
		held.usedAt = time.Now()
		s.mu.Unlock()
		return held, nil
	}
	s.mu.Unlock()
	var packed []byte
	if s.config.Catalog != nil {
		packed, _ = s.config.Catalog.Get(moduleKind, hash)
	}
	if packed == nil {
		return nil, fmt.Errorf("this site has no module with the SHA256 %s: deploy with weir deploy, from where the file is", hash)
	}
	code, err := unpack(packed, hash)
	if err != nil {
		return nil, err
	}
	return s.holdOwn(hash, code, packed), nil
}

// modules returns the hashes that the definitions of some kinds name.
func (d definitions) modules(kinds ...kind) []string {
	var functions []*plan.Function
	for _, def := range d {
		if slices.Contains(kinds, def.kind) {
			functions = append(functions, def.functions()...)
		}
	}
	return plan.Modules(functions)
}

// loadModules begins to compile those of all the site's queries, any of which may come to this node.
func (s *Site) loadModules(defined definitions) {
	hashes := defined.modules(queryKind)
	s.mu.Lock()
	s.arrivingModules = hashes
	s.mu.Unlock()
	for _, hash := range hashes {
		if _, err := s.ownModule(hash); err != nil {
			s.config.Log.Warn("a module cannot be loaded", "error", err)
		}
	}
}

// hasModules reports whether those of a query have been compiled.
func (s *Site) hasModules(def *definition) bool {
	hashes := plan.Modules(def.functions())
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(hashes, func(hash string) bool { return !s.modules[moduleKey{s.config.Name, hash}].ready() })
}

// awaitModules returns once those of a query have been compiled.
func (s *Site) awaitModules(ctx context.Context, def *definition) error {
	for _, hash := range plan.Modules(def.functions()) {
		held, err := s.ownModule(hash)
		if err != nil {
			return err
		}
		select {
		case <-held.Ready():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// moduleChanges stores the modules that a draft has come to name, and removes those that it no longer does.
func (s *Site) moduleChanges(d *draft) (changes []storage.Change, err error) {
	before, after := d.before.modules(functionKind, queryKind), d.defined.modules(functionKind, queryKind)
	for _, hash := range before {
		if !slices.Contains(after, hash) {
			changes = append(changes, storage.Change{Entry: entry(moduleKind, hash, nil), Delete: true})
		}
	}
	added := 0
	for _, hash := range after {
		if slices.Contains(before, hash) {
			continue
		}
		held, err := s.ownModule(hash)
		if err != nil {
			return nil, err
		}
		changes, added = append(changes, storage.Change{Entry: entry(moduleKind, hash, held.packed)}), added+len(held.packed)
	}
	if added == 0 {
		return changes, nil
	}
	for _, e := range s.config.Catalog.List(moduleKind) {
		if slices.Contains(after, e.Name) && slices.Contains(before, e.Name) {
			added += len(e.Value)
		}
	}
	if added > maxStoredModules {
		return nil, fmt.Errorf("a site holds at most %d MiB of modules, compressed: drop some functions, and the queries that call them", maxStoredModules>>20)
	}
	return changes, nil
}

// sweepModules lets go of those that have not been used for a while, in memory and on disk.
func (s *Site) sweepModules() {
	// A cache that cannot be read has nothing to free.
	cached, _ := os.ReadDir(s.config.ModuleCache)
	s.mu.Lock()
	if len(s.modules) == 0 && len(cached) == 0 {
		s.mu.Unlock()
		return
	}
	needed := s.dropIdleModules(time.Now())
	s.mu.Unlock()
	for _, folder := range cached {
		// Just after a start, a table's readers may not have been recalled yet.
		if !needed[folder.Name()] && time.Since(s.started) > moduleLife {
			_ = os.RemoveAll(filepath.Join(s.config.ModuleCache, folder.Name())) // The next sweep tries again.
		}
	}
}

// dropIdleModules returns the hashes that are still needed. The caller holds s.mu.
func (s *Site) dropIdleModules(now time.Time) (needed map[string]bool) {
	needed = map[string]bool{}
	use := func(site string, hashes []string) {
		for _, hash := range hashes {
			if needed[hash] = true; s.modules[moduleKey{site, hash}] != nil {
				s.modules[moduleKey{site, hash}].usedAt = now
			}
		}
	}
	use(s.config.Name, s.defined.modules(functionKind, queryKind))
	for _, h := range s.held {
		for _, g := range h.guests {
			use(g.Home, plan.Modules(g.Request.Fragment.Functions()))
		}
	}
	for key, held := range s.modules {
		// One that is still being compiled counts against its site until that ends.
		if now.Sub(held.usedAt) < moduleLife || (held.arriving || held.Module != nil) && !held.ready() {
			needed[key.hash] = true
		} else {
			delete(s.modules, key)
		}
	}
	for _, p := range s.peers {
		for hash := range p.modules {
			if s.modules[moduleKey{s.config.Name, hash}] == nil {
				delete(p.modules, hash)
			}
		}
	}
	return needed
}
