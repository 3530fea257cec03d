package site

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/query"
)

// A home names a module before it asks for a fragment that needs it. The host asks
// for the bytes unless it has them from that site, and says when it has compiled them.
const (
	nameModuleTag  byte = 80 // hash
	wantModuleTag  byte = 81 // hash
	moduleTag      byte = 82 // hash, then the packed module
	moduleReadyTag byte = 83 // hash; also if the module is unfit or will not be taken
)

// compilePatience is how long a deployment waits for other nodes to compile its modules.
const compilePatience = 40 * time.Second

// errCompiling has the home wait, as it does for a table that is moving.
var errCompiling = compiling{}

type compiling struct{}

func (compiling) Error() string        { return "it has yet to compile the query's module" }
func (compiling) Is(target error) bool { return target == errNotHeld }

// namedModule is what a peer has made of one of this site's modules.
type namedModule struct {
	// mayAsk lets it ask for the bytes once for each time that it is told the name.
	mayAsk, ready bool
}

func moduleMessage(tag byte, hash string) []byte { return wire.AppendText([]byte{tag}, hash) }

// spreadModules has the nodes that will run a draft's new queries compile their
// modules first, so that they miss no rows for it. One that is slow joins in later.
func (s *Site) spreadModules(ctx context.Context, d *draft) {
	if !slices.ContainsFunc(d.queries, func(def *definition) bool { return len(plan.Modules(def.functions())) > 0 }) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, compilePatience)
	defer cancel()
	needs := map[moduleKey]bool{}
	for _, def := range d.queries {
		_ = s.awaitModules(ctx, def) // The query reports what is wrong with them.
		for _, hash := range plan.Modules(def.functions()) {
			needs[moduleKey{d.self, hash}] = true
		}
		for i := range def.plan.Fragments {
			fragment := &def.plan.Fragments[i]
			for _, hash := range plan.Modules(fragment.Functions()) {
				for _, site := range d.sitesOf(&fragment.Scan) {
					needs[moduleKey{site, hash}] = true
				}
			}
		}
	}
	asked := map[*namedModule]*peer{}
	s.mu.Lock()
	for need := range needs {
		for _, p := range s.member(need.site).nodes {
			named := s.nameModule(p, need.hash)
			named.ready, asked[named] = false, p
		}
	}
	s.mu.Unlock()
	for ; len(asked) > 0 && ctx.Err() == nil && s.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		s.mu.Lock()
		for named, p := range asked {
			if named.ready || s.peers[p.link] == nil {
				delete(asked, named)
			}
		}
		s.mu.Unlock()
	}
}

// The methods below are called with s.mu held.

func (s *Site) nameModule(p *peer, hash string) *namedModule {
	if p.modules == nil {
		p.modules = map[string]*namedModule{}
	}
	if p.modules[hash] == nil {
		p.modules[hash] = &namedModule{}
	}
	p.modules[hash].mayAsk = true
	send(p.link, moduleMessage(nameModuleTag, hash))
	return p.modules[hash]
}

// nameModules goes before a request for edges.
func (s *Site) nameModules(p *peer, edges []edgeRequest) {
	var functions []*plan.Function
	for i := range edges {
		functions = append(functions, edges[i].Fragment.Functions()...)
	}
	for _, hash := range plan.Modules(functions) {
		s.nameModule(p, hash)
	}
}

func (s *Site) takeModuleMessage(p *peer, tag byte, r *wire.Reader) error {
	hash := r.Text()
	if r.Err() != nil || len(hash) != 2*sha256.Size {
		return wire.ErrMalformed
	}
	key, named, own := moduleKey{p.site, hash}, p.modules[hash], s.modules[moduleKey{s.config.Name, hash}]
	switch {
	case tag == nameModuleTag:
		s.fetchModule(p, key)
		return s.spendAsGuest(p, searchPoints)
	case tag == moduleTag:
		s.takeModule(key, r.Take(r.Len()))
	case named == nil:
	case tag == wantModuleTag && named.mayAsk && own != nil && own.packed != nil:
		named.mayAsk, named.ready = false, false
		send(p.link, append(moduleMessage(moduleTag, hash), own.packed...))
	case tag == moduleReadyTag && !named.ready:
		named.ready = true
		s.askAgain(p)
	}
	return nil
}

// askAgain reopens the edges that a node has put off.
func (s *Site) askAgain(p *peer) {
	for _, q := range s.homed {
		for _, src := range q.sources {
			if src.awaited && src.asked.holder == p {
				src.retryAt = time.Time{}
			}
		}
	}
	s.reconcile(s.ctx)
}

// takesModules reports whether this node may compile another for a site.
func (s *Site) takesModules(site string) bool {
	if site == s.config.Name {
		return true
	}
	count := 0
	for key := range s.modules {
		if key.site == site {
			count++
		}
	}
	return s.Policy().GuestCode && count < maxSpareModules &&
		slices.ContainsFunc(s.defined.shared(), func(x exposure) bool { return x.named.names(site) && x.minGroupRows() == 0 })
}

func (s *Site) fetchModule(p *peer, key moduleKey) {
	held := s.modules[key]
	if held == nil && s.takesModules(key.site) {
		held = &heldModule{turn: s.turnOf(key.site)}
		s.modules[key] = held
	}
	if held != nil {
		held.usedAt = time.Now()
	}
	if held == nil || held.ready() {
		send(p.link, moduleMessage(moduleReadyTag, key.hash))
		return
	}
	held.waiting = slices.DeleteFunc(held.waiting, func(other *peer) bool { return s.peers[other.link] == nil })
	if slices.Contains(held.waiting, p) {
		return
	}
	if held.waiting = append(held.waiting, p); held.Module == nil && !held.arriving {
		send(p.link, moduleMessage(wantModuleTag, key.hash))
	} else if held.Module != nil && len(held.waiting) == 1 {
		s.tellWhenReady(key, held)
	}
}

// turnOf lets a site have one module compiled at a time, since that cannot be interrupted.
func (s *Site) turnOf(site string) *sync.Mutex {
	for key, held := range s.modules {
		if key.site == site && held.turn != nil {
			return held.turn
		}
	}
	return new(sync.Mutex)
}

// takeModule checks and compiles bytes that were asked for.
func (s *Site) takeModule(key moduleKey, packed []byte) {
	held := s.modules[key]
	if held == nil || held.Module != nil || held.arriving {
		return
	}
	held.arriving, packed = true, slices.Clone(packed)
	go func() {
		held.turn.Lock()
		defer held.turn.Unlock()
		var module *query.Module
		if code, err := unpack(packed, key.hash); err != nil {
			s.federation.Penalize(key.site, err)
		} else {
			module = query.LoadModule(code, s.config.ModuleCache)
			<-module.Ready()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if held.Module, held.arriving = module, false; module != nil {
			s.tellWhenReady(key, held)
		}
	}()
}

func (s *Site) tellWhenReady(key moduleKey, held *heldModule) {
	go func() {
		<-held.Ready()
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range held.waiting {
			send(p.link, moduleMessage(moduleReadyTag, key.hash))
		}
		held.waiting = nil
	}()
}

var errNoGuestCode = errors.New("it runs no WebAssembly for other sites (guest_code is false): " +
	"to run the function at the query's home instead, deploy it again with CREATE OR REPLACE QUERY")

// checkCode says why this node cannot run the modules of a site's fragment, if it cannot,
// and holds those of other sites to the default limits.
func (s *Site) checkCode(home string, f *plan.Fragment) error {
	functions := f.Functions()
	for _, hash := range plan.Modules(functions) {
		switch held := s.modules[moduleKey{home, hash}]; {
		case home != s.config.Name && !s.Policy().GuestCode:
			return errNoGuestCode
		case held == nil && !s.takesModules(home):
			return fmt.Errorf("it holds at most %d modules for one site", maxSpareModules)
		case !held.ready():
			return errCompiling
		case held.Err() != nil:
			return fmt.Errorf("the query's module cannot be used there: %w", held.Err())
		}
	}
	if home != s.config.Name {
		for _, function := range functions {
			function.LimitAsGuest()
		}
	}
	return nil
}

// evictGuestCode stops other sites' modules, unless the policy allows them.
func (s *Site) evictGuestCode() {
	if s.Policy().GuestCode {
		return
	}
	for _, h := range s.held {
		for _, g := range h.guests {
			if g.Home != s.config.Name && len(plan.Modules(g.Request.Fragment.Functions())) > 0 {
				s.expel(g, errNoGuestCode)
			}
		}
	}
}
