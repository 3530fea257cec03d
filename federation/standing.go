package federation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

// decision is what this site has decided about a name.
type decision struct {
	blocked bool
	// accepted is the key that it has approved, or has shared with by that name.
	accepted publicKey
}

func (d decision) encode() []byte {
	return append(wire.AppendBool([]byte{formatVersion}, d.blocked), d.accepted[:]...)
}

func decodeDecision(data []byte) (d decision, err error) {
	err = decodeVersioned(data, func(r reader) {
		d.blocked = r.Bool()
		r.fill(d.accepted[:])
	})
	return d, err
}

// terms say which members this site deals with. They are never modified.
type terms struct {
	needsApproval bool
	decisions     map[string]decision
	// named are the sites that this one's adverts name.
	named map[string]bool
}

// Outsider is a member that this site does not deal with. It gets nothing from here but word of that.
type Outsider struct {
	// These are as in a Member.
	Site, Key, Inviter string
	// Blocked is false of one that awaits approval.
	Blocked bool
	// Reason says why it is kept out.
	Reason string
}

// objection says why this site does not deal with a member, or is "".
func (t terms) objection(members roster, r record) string {
	d, decided := t.decisions[r.site]
	switch {
	case d.blocked:
		return "this site has blocked it"
	case d.accepted == r.key:
		return ""
	case decided && d.accepted != publicKey{} && t.named[r.site]:
		return "the name has a new key, and this site shares tables with it by name"
	case t.needsApproval:
		return "this site admits only those that it approves"
	case len(t.decisions) > 0:
		for _, sponsor := range members.lineage(r.inviter) {
			if t.decisions[sponsor.site].blocked {
				return "it joined through " + sponsor.site + ", which this site has blocked"
			}
		}
	}
	return ""
}

// keepsOut reports whether a member is an Outsider. The caller holds mu.
func (f *Federation) keepsOut(r record) bool {
	return r.site != f.site && f.terms.objection(f.roster, r) != "" && f.roster.ousting() == nil
}

// Outsiders returns the members that are blocked or await approval, by name.
func (f *Federation) Outsiders() []Outsider {
	f.mu.Lock()
	defer f.mu.Unlock()
	var list []Outsider
	for site, r := range f.roster.records {
		if f.keepsOut(r) {
			list = append(list, Outsider{site, r.key.String(), f.roster.inviterOf(r), f.terms.decisions[site].blocked, f.terms.objection(f.roster, r)})
		}
	}
	slices.SortFunc(list, func(a, b Outsider) int { return cmp.Compare(a.Site, b.Site) })
	return list
}

func (ro roster) inviterOf(r record) string {
	if r.inviter == r.key {
		return ""
	}
	return ro.known[r.inviter].site
}

// Approve has this site deal with a member, for as long as that has its present key.
func (f *Federation) Approve(ctx context.Context, site string) error {
	return f.change(ctx, func(tx *transaction) error {
		r, err := f.other(f.members(), site)
		tx.put(kindDecision, site, decision{accepted: r.key}.encode())
		return err
	})
}

// Block stops this site from dealing with whoever has a name. That site is told when it
// dials, and no other is. Sites that join through it from now on await approval.
func (f *Federation) Block(ctx context.Context, site string) error {
	return f.change(ctx, func(tx *transaction) error {
		members := f.members()
		r, err := f.other(members, site)
		f.accept(tx, func(other record) bool { return members.sponsors(r.key, other) })
		tx.amendDecision(site, func(d *decision) { d.blocked = true })
		return err
	})
}

// Unblock undoes Block.
func (f *Federation) Unblock(ctx context.Context, site string) error {
	return f.change(ctx, func(tx *transaction) (err error) {
		if _, decided := tx.get(kindDecision, site); decided {
			tx.amendDecision(site, func(d *decision) { d.blocked = false })
		} else {
			_, err = f.other(f.members(), site)
		}
		return err
	})
}

// RequireApproval sets whether a new member waits for Approve. Those that this site deals with already stay.
// It stores the entries of also in the same step, all or none.
func (f *Federation) RequireApproval(ctx context.Context, required bool, also ...storage.Entry) error {
	return f.change(ctx, func(tx *transaction) error {
		for _, e := range also {
			tx.put(e.Kind, e.Name, e.Value)
		}
		switch _, was := tx.get(kindSelf, nameApproval); {
		case required && !was:
			f.accept(tx, func(record) bool { return true })
			tx.put(kindSelf, nameApproval, []byte{formatVersion})
		case was && !required:
			tx.remove(kindSelf, nameApproval)
		}
		return nil
	})
}

// other returns the record of another member.
func (f *Federation) other(members roster, site string) (record, error) {
	r, found := members.records[site]
	switch {
	case site == f.site:
		return r, fmt.Errorf("%s is this site: to take it out of its federation, run `weir leave`", site)
	case !found:
		return r, fmt.Errorf("the federation has no site %.80q: `weir sites` lists them", site)
	}
	return r, members.explainOusting()
}

// accept records the keys of those that this site deals with, and that chosen picks.
func (f *Federation) accept(tx *transaction, chosen func(record) bool) {
	f.mu.Lock()
	members, t := f.roster, f.terms
	f.mu.Unlock()
	for site, r := range members.records {
		if site != f.site && t.decisions[site].accepted != r.key && t.objection(members, r) == "" && chosen(r) {
			// A decision that has changed since it was judged stands.
			tx.amendDecision(site, func(d *decision) {
				if *d == t.decisions[site] {
					d.accepted = r.key
				}
			})
		}
	}
}

// bindNames ties each share by name to the key that has the name now.
func (f *Federation) bindNames(ctx context.Context) error {
	return f.transact(ctx, func(tx *transaction) error {
		f.mu.Lock()
		t := f.terms
		f.mu.Unlock()
		f.accept(tx, func(r record) bool { return t.named[r.site] || t.decisions[r.site].accepted != publicKey{} })
		return nil
	})
}

func (tx *transaction) amendDecision(site string, change func(*decision)) {
	stored, _ := tx.get(kindDecision, site)
	d, _ := decodeDecision(stored) // None is the zero decision, and readTerms reports damage.
	change(&d)
	tx.put(kindDecision, site, d.encode())
}

func (f *Federation) readTerms() error {
	_, needsApproval := f.catalog.Get(kindSelf, nameApproval)
	t := terms{needsApproval: needsApproval, decisions: map[string]decision{}, named: map[string]bool{}}
	for _, entry := range f.catalog.List(kindDecision) {
		d, err := decodeDecision(entry.Value)
		if err != nil {
			return unreadable("decision about a site", err)
		}
		t.decisions[entry.Name] = d
	}
	var changed bool
	f.update(func() {
		for _, advert := range f.adverts.list {
			for _, site := range advert.Sites {
				t.named[site] = true
			}
		}
		f.terms = t
		changed = f.matchRemotes()
		f.matchNeighbors()
	})
	if nudge(f.unsaved); changed {
		f.membersChanged()
	}
	return nil
}

// matchRemotes decides which members this site deals with. The caller holds mu.
func (f *Federation) matchRemotes() (changed bool) {
	ousted := f.roster.ousting() != nil
	for site, r := range f.remotes {
		if rec := f.roster.records[site]; ousted || rec.key != r.key || f.terms.objection(f.roster, rec) != "" {
			delete(f.remotes, site)
			changed = true
		}
	}
	for site, rec := range f.roster.records {
		if !ousted && site != f.site && f.remotes[site] == nil && f.terms.objection(f.roster, rec) == "" {
			f.remotes[site], changed = &remote{site: site, key: rec.key}, true
		}
	}
	return changed
}

// isReserved reports whether there may be members that this site does not deal
// with. It then keeps out of gossip, which others would pass on to them.
func (f *Federation) isReserved() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.keepsAnyOut()
}

// keepsAnyOut is isReserved for a caller that holds mu.
func (f *Federation) keepsAnyOut() bool {
	return f.terms.needsApproval || len(f.remotes) < len(f.roster.records)-1
}
