package federation

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/storage"
)

const (
	usualLife      = 24 * time.Hour
	longestLife    = 366 * 24 * time.Hour
	maxInvitations = 4096

	invitationVersion = 2
)

// Invitation says what a token is good for.
type Invitation struct {
	// Uses is how many may join with it.
	Uses int
	// Life is how long it works, by this site's clock: 24 hours if it is 0, and at most a year.
	Life time.Duration
	// Node invites nodes into this site, and not sites into the federation.
	Node bool
	// Replace is a site whose name the newcomer takes over. Its key is then no longer a member.
	Replace string
}

// ErrBadInvitation matches the error for terms that no token can have, whatever the federation's state.
var ErrBadInvitation = errors.New("no token can have these terms")

type termsError struct{ error }

func (termsError) Is(target error) bool { return target == ErrBadInvitation }

// invitation is what the inviter keeps of a token. One that is used up stays
// until it expires, so that its refusal can say why.
type invitation struct {
	expires  time.Time
	usesLeft uint64
	// name is the only one that it admits, if set, and replaced the key that had it then.
	name     string
	replaced publicKey
	// guests have joined with it.
	guests []publicKey
}

// name gives away nothing of the secret to a reader of the catalog.
func (s secret) name() string {
	sum := sha256.Sum256(s[:])
	return hex.EncodeToString(sum[:])
}

func (i invitation) encode() []byte {
	data := wire.AppendUint(wire.AppendInt([]byte{invitationVersion}, i.expires.Unix()), i.usesLeft)
	data = wire.AppendUint(append(wire.AppendText(data, i.name), i.replaced[:]...), uint64(len(i.guests)))
	for _, key := range i.guests {
		data = append(data, key[:]...)
	}
	return data
}

func decodeInvitation(data []byte) (i invitation, err error) {
	err = decodeVersion(invitationVersion, data, func(r reader) {
		i.expires, i.usesLeft = time.Unix(r.Int(), 0), r.Uint()
		i.name = r.siteNameOrNone()
		r.fill(i.replaced[:])
		for range r.upTo(maxKnown) {
			var key publicKey
			r.fill(key[:])
			i.guests = append(i.guests, key)
		}
	})
	return i, err
}

func (i Invitation) check() error {
	switch {
	case i.Uses < 1:
		return fmt.Errorf("a token cannot have %d uses: ask for 1 or more", i.Uses)
	case i.Life < 0 || i.Life > longestLife:
		return fmt.Errorf("a token cannot work for %v: ask for up to a year", i.Life)
	case i.Replace != "" && (i.Node || i.Uses > 1):
		return errors.New("a token that replaces a site is for one new site: leave out --node and --uses")
	}
	return nil
}

// Invite returns a token. It is one word that needs no quoting, and is a secret.
func (f *Federation) Invite(ctx context.Context, wanted Invitation) (string, error) {
	if err := wanted.check(); err != nil {
		return "", termsError{err}
	}
	kind, t := kindInvitation, token{replaces: wanted.Replace}
	inv := invitation{usesLeft: uint64(wanted.Uses), name: wanted.Replace}
	var err error
	if wanted.Node {
		kind = kindNodeInvitation
	} else if err = f.Ousted(); err == nil && inv.name != "" {
		inv.replaced, err = f.replaceable(inv.name)
	}
	if err != nil {
		return "", err
	}
	_, _ = rand.Read(t.secret[:]) // never fails
	err = f.transact(ctx, func(tx *transaction) error {
		now, kept := time.Now(), 0
		for _, entry := range f.catalog.List(kind) {
			if i, err := decodeInvitation(entry.Value); err == nil && now.After(i.expires) {
				tx.remove(kind, entry.Name)
			} else {
				kept++
			}
		}
		if kept >= maxInvitations {
			return fmt.Errorf("this site has %d tokens that have not expired, which is the limit: wait, and then make one for many with --uses", maxInvitations)
		}
		// It is stored in whole seconds, rounded up.
		inv.expires = now.Add(cmp.Or(wanted.Life, usualLife) + time.Second - 1)
		tx.put(kind, t.secret.name(), inv.encode())
		return nil
	})
	if err != nil {
		return "", err
	}
	return f.addressed(t, kind)
}

// replaceable returns the key that has a name, which is zero if its last holder has gone.
func (f *Federation) replaceable(site string) (publicKey, error) {
	members := f.members()
	if _, held := members.records[site]; !held {
		for _, r := range members.known {
			if r.site == site {
				return publicKey{}, nil
			}
		}
	}
	r, err := f.sponsored(members, site)
	return r.key, err
}

// addressed returns a token's text, with whom to ask and what to join.
func (f *Federation) addressed(t token, kind storage.Kind) (string, error) {
	own, err := storedRecord(f.catalog.Get(kindSelf, nameOwnRecord))
	if err != nil {
		return "", err
	}
	if t.siteKey = own.key; kind == kindNodeInvitation {
		t.site = own.site
	} else {
		t.federation = own.federation
	}
	for _, c := range own.nodes {
		if f.roleOf(c.id) != worker && len(t.inviters) < maxVoters {
			c.addresses = f.host.addressesOf(c.id)
			t.inviters = append(t.inviters, c)
		}
	}
	return t.encode(), nil
}

// spend uses an invitation once, or says why it cannot be. It returns the invitation as it was.
func (tx *transaction) spend(kind storage.Kind, s secret, guest publicKey) (invitation, verdict) {
	stored, _ := tx.get(kind, s.name())
	inv, err := decodeInvitation(stored)
	switch {
	case err != nil:
		return inv, refusedUnknown
	case time.Now().After(inv.expires):
		return inv, refusedExpired
	case inv.usesLeft == 0 || len(inv.guests) == maxKnown:
		return inv, refusedUsed
	}
	next := inv
	next.usesLeft, next.guests = next.usesLeft-1, append(next.guests, guest)
	tx.put(kind, s.name(), next.encode())
	return inv, admitted
}
