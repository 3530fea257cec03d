package federation

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/weir-stream/weir/storage"
)

const maxSiteName = 63

// CheckSiteName says why name cannot be a site's, if it cannot.
func CheckSiteName(name string) error {
	if name == "local" || name == "all" {
		return fmt.Errorf("the site name %q has a meaning of its own in SQL: choose another with --site", name)
	}
	if name == "" || len(name) > maxSiteName || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return fmt.Errorf("%.80q cannot be a site's name: use 1 to %d of a-z, 0-9, '-' and '_'", name, maxSiteName)
	}
	return nil
}

// NodeID returns the node's libp2p peer ID. It makes the node's key on first use.
func NodeID(s *storage.Store) (string, error) {
	key, err := loadNodeKey(s)
	if err != nil {
		return "", err
	}
	return publicOf(key).peerID().String(), nil
}

// keys are the site's key, which says who is a member, and the node's, which
// secures connections and signs gossip.
type keys struct{ site, node ed25519.PrivateKey }

type (
	publicKey [ed25519.PublicKeySize]byte
	signature [ed25519.SignatureSize]byte
)

func publicOf(key ed25519.PrivateKey) publicKey { return publicKey(key[ed25519.SeedSize:]) }

func sign(key ed25519.PrivateKey, message []byte) signature {
	return signature(ed25519.Sign(key, message))
}

func (k publicKey) signed(message []byte, s signature) bool {
	return ed25519.Verify(k[:], message, s[:])
}

func (k publicKey) peerID() peer.ID {
	// Neither call can fail on a key of the right length.
	key, _ := crypto.UnmarshalEd25519PublicKey(k[:])
	id, _ := peer.IDFromPublicKey(key)
	return id
}

func loadKeys(ctx context.Context, s *storage.Store, c *storage.Catalog) (k keys, err error) {
	if k.node, err = loadNodeKey(s); err != nil {
		return k, err
	}
	stored, ok := c.Get(kindSelf, nameSiteKey)
	if !ok {
		stored = newStoredKey()
		if err := c.Apply(ctx, put(kindSelf, nameSiteKey, stored)); err != nil {
			return k, err
		}
	}
	k.site, err = decodeKey(stored)
	return k, err
}

func loadNodeKey(s *storage.Store) (ed25519.PrivateKey, error) {
	stored, ok, err := s.Local(localNodeKey)
	if err == nil && !ok {
		stored = newStoredKey()
		err = s.SetLocal(localNodeKey, stored)
	}
	if err != nil {
		return nil, err
	}
	return decodeKey(stored)
}

func newStoredKey() []byte {
	stored := make([]byte, 1+ed25519.SeedSize)
	stored[0] = formatVersion
	_, _ = rand.Read(stored[1:]) // never fails
	return stored
}

func decodeKey(stored []byte) (ed25519.PrivateKey, error) {
	var seed [ed25519.SeedSize]byte
	if err := decodeVersioned(stored, func(r reader) { r.fill(seed[:]) }); err != nil {
		return nil, unreadable("key", err)
	}
	return ed25519.NewKeyFromSeed(seed[:]), nil
}

func unreadable(what string, err error) error {
	if errors.Is(err, errNewer) {
		return fmt.Errorf("a stored %s was written by a newer weir: upgrade weir, or choose another folder with --data", what)
	}
	return fmt.Errorf("a stored %s is damaged: restore the data folder from a copy, or choose another with --data", what)
}
