package federation

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/wire"
)

// farewellPatience is how long a site that leaves waits for the others to hang up.
const farewellPatience = 3 * time.Second

// Invitees says what becomes of the sites that a removed one invited, directly or not.
type Invitees byte

const (
	// RefuseIfInvitees has Remove fail, and name them, if there are any.
	RefuseIfInvitees Invitees = iota
	// KeepInvitees lets them stay.
	KeepInvitees
	// RemoveInvitees ends their membership too.
	RemoveInvitees
)

// Remove ends the membership of a site that this one invited, directly or through
// others. It takes effect here at once, and at each other site as it hears of it.
func (f *Federation) Remove(ctx context.Context, site string, invitees Invitees) error {
	key := f.host.siteKey()
	if key == nil {
		return f.throughVoter(ctx, requestRemove, append([]byte{byte(invitees)}, site...))
	}
	return f.change(ctx, func(tx *transaction) error {
		members := f.members()
		r, err := f.sponsored(members, site)
		if _, held := members.records[site]; !held {
			// Leaving first does not save a site's invitees, or its token.
			for _, left := range members.known {
				if left.site == site && members.authority(left) == 1 && members.sponsors(members.own, left) {
					r, err = left, members.explainOusting()
				}
			}
		}
		if err != nil {
			return err
		}
		var below []string
		for name, other := range members.records {
			if members.sponsors(r.key, other) {
				below = append(below, name)
			}
		}
		if slices.Sort(below); len(below) > 0 && invitees == RefuseIfInvitees {
			return fmt.Errorf("these sites joined through %s, and could be its own: %s. Add --with-invited to remove them too, or --keep-invited to let them stay",
				site, strings.Join(below, ", "))
		}
		tx.end(members.ended(r, key, causeRemoved, invitees == KeepInvitees))
		return nil
	})
}

// sponsored returns the record of another member that this site may remove or replace.
func (f *Federation) sponsored(members roster, site string) (record, error) {
	r, err := f.other(members, site)
	if err != nil || members.sponsors(members.own, r) {
		return r, err
	}
	var sponsors []string
	for _, s := range members.lineage(r.key)[1:] {
		if members.isMember(s) {
			sponsors = append(sponsors, s.site)
		}
	}
	if len(sponsors) == 0 {
		return r, fmt.Errorf("no member invited %s, so none can remove or replace it: `weir sites block %[1]s` stops this site from dealing with it", site)
	}
	return r, fmt.Errorf("only %s, through which it joined, can remove or replace %s: `weir sites block %[2]s` stops this site from dealing with it",
		strings.Join(sponsors, " or "), site)
}

func (tx *transaction) end(r record) {
	tx.get(kindFormer, r.key.String())
	tx.put(kindFormer, r.key.String(), r.encode())
}

// Leave ends this site's membership, and reports whether another site has heard.
// The rest hear from that one, or when they next dial this one. The sites that it invited stay.
func (f *Federation) Leave(ctx context.Context) (heard bool, err error) {
	key, members := f.host.siteKey(), f.members()
	linked := f.linkedSites()
	switch {
	case members.ousting() != nil:
		return true, nil
	case len(members.known) == 1:
		return false, errors.New("this site is in no federation, so there is none to leave")
	case key == nil:
		return linked > 0, f.throughVoter(ctx, requestLeave, nil)
	}
	if err := f.catalog.Sync(ctx); err != nil {
		return false, err
	}
	// The others are told first, since the links close once the ending is stored.
	// If it never is, they tell this site of it.
	own := members.ended(members.records[f.site], key, causeLeft, true)
	f.update(func() { f.tellMembers(frameRecords, appendRecords(nil, []record{own})) })
	f.await(ctx, farewellPatience, func() bool { return f.countLinked() == 0 })
	return linked > 0, f.change(ctx, func(tx *transaction) error {
		tx.end(own)
		return nil
	})
}

func (f *Federation) linkedSites() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.countLinked()
}

// countLinked counts the nodes of other sites that are up. The caller holds mu.
func (f *Federation) countLinked() (count int) {
	for _, n := range f.neighbors {
		if n.up && !n.isSibling() {
			count++
		}
	}
	return count
}

// Ousted says how this site's membership ended, and is nil while it lasts.
func (f *Federation) Ousted() error { return f.members().explainOusting() }

func (ro roster) explainOusting() error {
	r := ro.ousting()
	if r == nil {
		return nil
	}
	const again = "to join again, start it with a new token in --join"
	switch by := ro.known[r.ending.by].site; {
	case r.key != ro.own:
		return fmt.Errorf("this site joined through %s, and lost its membership with it: %s", r.site, again)
	case r.ending.by == r.key:
		return fmt.Errorf("this site has left its federation: %s", again)
	case r.ending.cause == causeReplaced:
		return fmt.Errorf("%s has given this site's name to a new box: stop this one", by)
	case r.ending.cause == causeNameTaken:
		return fmt.Errorf("another site joined as %s at the same time, and keeps the name: start a site with another --site and --data", r.site)
	default:
		return fmt.Errorf("%s has removed this site from the federation: %s", by, again)
	}
}

// arbitrate ends the rivals that this site is to decide on. Only the leader does, so that a site decides once.
func (f *Federation) arbitrate(ctx context.Context) error {
	key := f.host.siteKey()
	if key == nil || !f.leads() || len(f.members().rivals()) == 0 {
		return nil
	}
	return f.change(ctx, func(tx *transaction) error {
		members := f.members()
		for _, r := range members.rivals() {
			if members.ousting() == nil && members.arbiter(r) == members.own {
				tx.end(members.ended(r, key, causeNameTaken, true))
				break // Storing it wakes this chore again.
			}
		}
		return nil
	})
}

// farewell returns what to tell a node that has said hello and gets no link: that
// its site's membership has ended, or that this one has left. Anyone else gets nothing.
func (ro roster) farewell(proof []record) (endings []record) {
	from := proof[0]
	if own := ro.known[ro.own]; own.ending != nil && own.ending.by == own.key && ro.isMember(from) {
		return []record{own}
	}
	// A site that went with its sponsor is no longer known, but can show its lineage.
	for i, r := range proof[:min(len(proof), maxMembers)] {
		if i > 0 && (proof[i-1].inviter != r.key || !r.key.signed(proof[i-1].admissionText(), proof[i-1].admission)) {
			return nil
		}
		if known, ok := ro.known[r.key]; ok {
			if known.ending == nil || i > 0 && known.standsBy(proof[i-1].admission) {
				return nil
			}
			return []record{known}
		}
	}
	return nil
}

// startAfresh gives a site whose membership has ended a new key, with which it can join again.
func (f *Federation) startAfresh(ctx context.Context) error {
	if len(f.host.record().nodes) > 1 {
		return errors.New("a site that joins again needs a new key, and can only get one with a single node: remove the others with `weir nodes remove` first")
	}
	key := newKey()
	if err := f.host.setSiteKey(key); err != nil {
		return err
	}
	// After a crash here, establish does the rest.
	err := f.amendRecord(ctx, func(tx *transaction, own record) (record, error) { return f.refound(tx, own, key), nil })
	if err != nil {
		return err
	}
	return f.readCatalog()
}

// refound makes this node the founder of a federation of its own, and forgets the last.
func (f *Federation) refound(tx *transaction, own record, key ed25519.PrivateKey) record {
	if own.key != publicOf(key) {
		tx.removeAll(kindMember, kindFormer, kindAdverts, kindInvitation, kindNodeInvitation)
	}
	own.key, own.site = publicOf(key), f.site
	own.federation = foundedBy(own.key)
	return own.with(f.host.card(own.key)).admittedBy(key)
}

func (f *Federation) takeRemoval(ctx context.Context, subject []byte) error {
	if len(subject) == 0 || Invitees(subject[0]) > RemoveInvitees {
		return wire.ErrMalformed
	}
	return f.Remove(ctx, string(subject[1:]), Invitees(subject[0]))
}
