package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/storage"
)

// What a manager's catalog holds.
const (
	// rolloutKind has each rollout, under its ID.
	rolloutKind storage.Kind = "rollout/rollout"
	// headKind has one entry, which changes with every change to the rollouts.
	headKind storage.Kind = "rollout/head"
	// reportKind has each site's last report.
	reportKind storage.Kind = "rollout/report"
)

type rollout struct {
	ID uint64 `json:"id"`
	// Stamp names and orders it at the sites. It follows the clock, so that a manager which is restored from a backup repeats none.
	Stamp uint64 `json:"stamp"`
	// Attempt rises when it is to be tried again where it failed.
	Attempt uint64  `json:"attempt,omitempty"`
	Sites   pattern `json:"sites"`
	SQL     string  `json:"sql"`
}

func (r rollout) name() string { return strconv.FormatUint(r.ID, 10) }

func (r rollout) removal() storage.Change {
	return storage.Change{Entry: storage.Entry{Kind: rolloutKind, Name: r.name()}, Delete: true}
}

// head has the last ID and stamp that were given out.
type head struct {
	ID      uint64 `json:"id"`
	Stamp   uint64 `json:"stamp"`
	Changes uint64 `json:"changes"`
}

// list is a manager's rollouts at one moment, oldest first.
type list struct {
	rollouts []rollout
	head     head
	// unchanged is the condition that it is still so.
	unchanged storage.Change
}

func (s *Service) readList() (l list, err error) {
	l.unchanged = storage.Change{Entry: storage.Entry{Kind: headKind, Name: onlyName}, Check: true, Delete: true}
	for _, e := range s.config.Catalog.List(headKind, rolloutKind) {
		var r rollout
		if e.Kind == headKind {
			l.unchanged.Value, l.unchanged.Delete = e.Value, false
			l.head, err = decode[head](e)
		} else if r, err = decode[rollout](e); err == nil {
			l.rollouts = append(l.rollouts, r)
		}
		if err != nil {
			return list{}, err
		}
	}
	slices.SortFunc(l.rollouts, func(a, b rollout) int { return cmp.Compare(a.ID, b.ID) })
	return l, nil
}

func (s *Service) write(ctx context.Context, l list, changes ...storage.Change) error {
	if len(changes) == 0 {
		return nil
	}
	l.head.Changes++
	return s.config.Catalog.Apply(ctx, append(changes, l.unchanged, put(headKind, onlyName, l.head))...)
}

// amend changes the list, and starts again if another change comes between.
func (s *Service) amend(ctx context.Context, edit func(*list) ([]storage.Change, error)) error {
	const attempts = 16
	ctx = context.WithoutCancel(ctx)
	for attempt := 1; ; attempt++ {
		if err := s.config.Catalog.Sync(ctx); err != nil {
			return err
		}
		l, err := s.readList()
		if err != nil {
			return err
		}
		changes, err := edit(&l)
		if err != nil {
			return err
		}
		if err = s.write(ctx, l, changes...); !errors.Is(err, storage.ErrConflict) || attempt == attempts {
			return err
		}
	}
}

// RollOut has every managed site that matches apply statements, now or when it is next linked. Faults in them are *query.Error.
func (s *Service) RollOut(ctx context.Context, sites, sql string) (client.Rollout, error) {
	wanted, err := parsePattern(sites)
	if err != nil {
		return client.Rollout{}, err
	}
	statements, err := checkScript(sql)
	if err != nil {
		return client.Rollout{}, err
	}
	var made rollout
	var action string
	err = s.amend(ctx, func(l *list) (changes []storage.Change, err error) {
		var found bool
		if made, found = l.inForce(wanted, statements); !found {
			action = client.RolloutCreated
			made, err = l.add(wanted, sql)
			return append(s.staleReports(), put(rolloutKind, made.name(), made)), err
		}
		progress, err := s.describe(made)
		if action = client.RolloutUnchanged; err != nil || progress[0].Failed == 0 {
			return nil, err
		}
		made.Attempt, action = made.Attempt+1, client.RolloutRetried
		return []storage.Change{put(rolloutKind, made.name(), made)}, nil
	})
	if err != nil {
		return client.Rollout{}, err
	}
	described, err := s.describe(made)
	if err != nil {
		return client.Rollout{}, err
	}
	described[0].Action = action
	return described[0], nil
}

// staleReports removes those of sites that have gone.
func (s *Service) staleReports() (changes []storage.Change) {
	for _, e := range s.config.Catalog.List(reportKind) {
		if e.Value = nil; s.federation.KeyOf(e.Name) == "" {
			changes = append(changes, storage.Change{Entry: e, Delete: true})
		}
	}
	return changes
}

func (l *list) add(sites pattern, sql string) (rollout, error) {
	bytes := len(sql)
	for _, r := range l.rollouts {
		bytes += len(r.SQL)
	}
	if len(l.rollouts) >= mostRollouts || bytes > mostListBytes {
		return rollout{}, fmt.Errorf("a site keeps at most %d rollouts, of %d MiB together: end old ones with `weir rollouts cancel`", mostRollouts, mostListBytes>>20)
	}
	l.head.ID, l.head.Stamp = l.head.ID+1, max(l.head.Stamp+1, uint64(max(0, time.Now().UnixMilli())))
	return rollout{ID: l.head.ID, Stamp: l.head.Stamp, Sites: sites, SQL: sql}, nil
}

// ErrNotFound is wrapped by the error for a rollout that is not listed.
var ErrNotFound = errors.New("this site has no rollout")

// CancelRollout takes a rollout off the list, and returns how far it came. It undoes nothing.
func (s *Service) CancelRollout(ctx context.Context, id string) (client.Rollout, error) {
	var described []client.Rollout
	err := s.amend(ctx, func(l *list) (_ []storage.Change, err error) {
		i := slices.IndexFunc(l.rollouts, func(r rollout) bool { return r.name() == id })
		if i < 0 {
			return nil, fmt.Errorf("%w %q: `weir rollouts` lists them", ErrNotFound, id)
		}
		described, err = s.describe(l.rollouts[i])
		return []storage.Change{l.rollouts[i].removal()}, err
	})
	if err != nil {
		return client.Rollout{}, err
	}
	described[0].Action = client.RolloutCancelled
	return described[0], nil
}

// retire removes the rollouts that a later one has made needless, once that has worked somewhere and failed nowhere.
func (s *Service) retire(l list) error {
	if len(l.rollouts) < 2 {
		return nil
	}
	progress, err := s.describe(l.rollouts...)
	if err != nil {
		return err
	}
	var changes []storage.Change
	for _, r := range l.superseded(func(i int) bool { return progress[i].Applied > 0 && progress[i].Failed == 0 }) {
		changes = append(changes, r.removal())
	}
	return s.write(s.ctx, l, changes...)
}

// Rollouts lists the site's rollouts, oldest first.
func (s *Service) Rollouts() ([]client.Rollout, error) {
	l, err := s.readList()
	if err != nil {
		return nil, err
	}
	return s.describe(l.rollouts...)
}

func (s *Service) describe(rollouts ...rollout) ([]client.Rollout, error) {
	described := make([]client.Rollout, len(rollouts))
	for i, r := range rollouts {
		described[i] = client.Rollout{ID: r.ID, Pattern: string(r.Sites), Created: time.UnixMilli(int64(r.Stamp)).UTC(), SQL: r.SQL, Sites: []client.RolloutSite{}}
	}
	for _, member := range s.federation.Members() {
		last, _, err := get[report](s.config.Catalog, reportKind, member.Site)
		if err != nil {
			return nil, err
		}
		for i, r := range rollouts {
			if r.Sites.matches(member.Site) {
				described[i].Add(r.stateAt(member, last))
			}
		}
	}
	return described, nil
}

func (r rollout) stateAt(member federation.Member, last report) client.RolloutSite {
	site := client.RolloutSite{Name: member.Site, State: client.RolloutPending}
	switch came, done := settled(last.Outcomes, r.Stamp, r.Attempt); {
	case last.Refusal != "":
		site.State, site.Reason = client.RolloutNotManaged, last.Refusal
	case done && came.Error == "":
		site.State = client.RolloutApplied
	case done:
		site.State, site.Reason = client.RolloutFailed, came.Error
	case !member.Up:
		site.Reason = "it is unreachable"
	default:
		site.Reason = last.Trouble
	}
	return site
}
