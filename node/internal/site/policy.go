package site

import (
	"context"
	"fmt"

	"github.com/weir-stream/weir/internal/policy"
	"github.com/weir-stream/weir/storage"
)

const (
	// policyKind has an entry for each key that has been set: policyVersion, and then the value as text.
	policyKind    storage.Kind = "site/policy"
	policyVersion byte         = 1
)

// Policy returns what the site allows its guests. It takes no lock.
func (s *Site) Policy() policy.Policy {
	if p := s.policy.Load(); p != nil {
		return *p
	}
	return policy.Default()
}

// SetPolicy changes some keys for the whole site, all or none.
func (s *Site) SetPolicy(ctx context.Context, values map[string]string) error {
	var entries []storage.Entry
	var trial policy.Policy
	for key, value := range values {
		if err := trial.Set(key, value); err != nil {
			return err
		}
		entries = append(entries, entry(policyKind, key, append([]byte{policyVersion}, value...)))
	}
	if len(entries) == 0 {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	var err error
	// The federation also keeps this key itself, since it must hold before any link is made.
	if _, given := values["admit"]; given && s.federation != nil {
		err = s.federation.RequireApproval(ctx, trial.Admit == policy.Approved, entries...)
	} else {
		changes := make([]storage.Change, len(entries))
		for i, e := range entries {
			changes[i].Entry = e
		}
		err = s.config.Catalog.Apply(ctx, changes...)
	}
	if err != nil {
		return fmt.Errorf("the catalog could not be written: %w", err)
	}
	return s.follow()
}

// storedPolicy returns the policy that a catalog holds.
func storedPolicy(catalog *storage.Catalog) (policy.Policy, error) {
	p := policy.Default()
	for _, e := range catalog.List(policyKind) {
		if len(e.Value) == 0 || e.Value[0] > policyVersion || p.Set(e.Name, string(e.Value[1:])) != nil {
			return p, fmt.Errorf("the policy key %q was set by a newer weir: upgrade weir", e.Name)
		}
	}
	return p, nil
}

// followPolicy takes in the catalog's policy. The caller holds s.following, and not s.mu.
func (s *Site) followPolicy() error {
	if s.config.Catalog == nil {
		return nil
	}
	now, err := storedPolicy(s.config.Catalog)
	if before := s.Policy(); err == nil && now != before {
		s.policy.Store(&now)
		s.policyChanged()
	}
	return err
}

// policyChanged applies a new policy to what is already running. The caller holds s.following, and not s.mu.
func (s *Site) policyChanged() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limitGuests()
	s.tendTables()
	s.evictGuestCode()
	nudge(s.tablesChanged)
	s.reconcile(s.ctx)
}
