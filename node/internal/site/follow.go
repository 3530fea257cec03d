package site

import (
	"cmp"
	"context"
	"time"
)

// watch keeps this node in step with the catalog and with its roles.
func (s *Site) watch() {
	for leader := ""; ; {
		catalog, roles := s.config.Catalog.Changed(), s.config.Keeper.Changed()
		if err := s.follow(); err != nil {
			s.config.Log.Error("cannot follow the site's catalog", "error", err)
		}
		if now := s.config.Catalog.Leader(); now != leader {
			leader = now
			nudge(s.tablesChanged)
		}
		select {
		case <-catalog:
		case <-roles:
		case <-s.ctx.Done():
			return
		}
	}
}

// keepAdvertised has the leader mend the adverts that a deploying node may have failed to change.
func (s *Site) keepAdvertised() {
	for retry := (<-chan time.Time)(nil); ; {
		select {
		case <-s.tablesChanged:
		case <-retry:
		case <-s.ctx.Done():
			return
		}
		if retry = nil; s.config.Catalog.Leader() == s.config.NodeID && s.advertise() != nil {
			retry = time.After(retryPeriod)
		}
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sync catches up with the catalog, and with what that gives this node to do.
func (s *Site) Sync(ctx context.Context) error {
	if err := s.config.Catalog.Sync(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	current := s.version == s.config.Catalog.Version(editionKind)
	s.mu.Unlock()
	if stored, _ := storedPolicy(s.config.Catalog); current && stored == s.Policy() {
		return nil
	}
	return s.follow()
}

// follow takes in the catalog's definitions, and starts and stops tables and queries
// until this node runs those that it owns.
func (s *Site) follow() error {
	s.following.Lock()
	defer s.following.Unlock()
	if s.ctx.Err() != nil {
		return errStopping
	}
	if err := s.followPolicy(); err != nil {
		return err
	}
	s.mu.Lock()
	drafted, ctx := s.draft, cmp.Or(s.traced, s.ctx)
	s.mu.Unlock()
	defined, edition, version := s.defined, s.edition, s.config.Catalog.Version(editionKind)
	if version != s.version || !s.loaded {
		var err error
		if defined, edition, err = s.load(s.defined, drafted); err != nil {
			return err
		}
		s.loaded = true
		s.loadModules(defined)
		defer nudge(s.tablesChanged)
	}
	s.releaseQueries(defined)
	opened := s.openTables(defined)
	arriving, restoring := s.prepareQueries(defined)
	s.tendStandbys(defined)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.defined, s.edition, s.version = defined, edition, version
	s.holdTables(opened)
	for _, q := range s.homed {
		if q.launched {
			s.pinParallelism(q)
		}
	}
	s.launch(ctx, arriving)
	for _, q := range restoring {
		s.running.Go(func() { s.launchOnceRestored(q) })
	}
	return nil
}

// releaseQueries stops those that have been dropped, have moved, or have been replaced.
func (s *Site) releaseQueries(defined definitions) {
	var dropped, moved, amended []*homedQuery
	s.mu.Lock()
	for name, q := range s.homed {
		role, _ := s.role(q.definition)
		switch def := defined.get(queryKind, name); {
		case def == nil || def.ID != q.ID:
			dropped = append(dropped, q)
		case role.Shard != q.shard:
			moved = append(moved, q)
		case def.Amendment != q.Amendment:
			amended = append(amended, q)
		}
	}
	s.mu.Unlock()
	s.halt(dropped, errDropped)
	s.halt(moved, errMoved)
	s.haltToRestart(amended, errAmended)
}

// prepareQueries readies the queries that have become this node's. Those that are
// restoring were slow to load their state, and must not hold up the others.
func (s *Site) prepareQueries(defined definitions) (ready, restoring []*homedQuery) {
	const patience = 100 * time.Millisecond
	var coming []*homedQuery
	s.mu.Lock()
	former := s.owners
	s.owners = map[uint64]string{}
	for key, def := range defined {
		if key.kind != queryKind || s.homed[key.name] != nil {
			continue
		}
		if role, here := s.role(def); here {
			q := newHomedQuery(def, role)
			s.homed[key.name], coming, q.formerOwner = q, append(coming, q), former[def.ID]
		} else if role.Owner != "" && role.Owner != s.config.NodeID {
			s.owners[def.ID] = role.Owner
		} else {
			s.owners[def.ID] = former[def.ID]
		}
	}
	s.mu.Unlock()

	prepared := make(chan struct{}, len(coming))
	for _, q := range coming {
		replica, prepare := s.takeStandby(q.ID), func(replica *standby) {
			s.prepare(q, defined, replica)
			prepared <- struct{}{}
		}
		if q.hasCheckpoint() || !s.hasModules(q.definition) {
			go prepare(replica)
		} else {
			prepare(replica)
		}
	}
	for waiting := len(coming); waiting > 0; waiting-- {
		select {
		case <-prepared:
		case <-time.After(patience):
			waiting = 0
		}
	}
	for _, q := range coming {
		select {
		case <-q.prepared:
			ready = append(ready, q)
		default:
			restoring = append(restoring, q)
		}
	}
	return ready, restoring
}

func (s *Site) launchOnceRestored(q *homedQuery) {
	<-q.prepared
	s.mu.Lock()
	defer s.mu.Unlock()
	s.launch(s.ctx, []*homedQuery{q})
}
