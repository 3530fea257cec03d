package federation

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/hex"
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

func (k publicKey) String() string { return hex.EncodeToString(k[:]) }

func (k publicKey) peerID() peer.ID {
	// Neither call can fail on a key of the right length.
	key, _ := crypto.UnmarshalEd25519PublicKey(k[:])
	id, _ := peer.IDFromPublicKey(key)
	return id
}

func loadNodeKey(s *storage.Store) (ed25519.PrivateKey, error) {
	stored, ok, err := s.Local(localNodeKey)
	if err == nil && !ok {
		stored = encodeKey(newKey())
		err = s.SetLocal(localNodeKey, stored)
	}
	if err != nil {
		return nil, err
	}
	return decodeKey(stored)
}

func newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // never fails
	return ed25519.NewKeyFromSeed(seed)
}

func encodeKey(key ed25519.PrivateKey) []byte { return append([]byte{formatVersion}, key.Seed()...) }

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
	if errors.Is(err, errOlder) {
		return fmt.Errorf("a stored %s was written before weir's first release: choose another folder with --data", what)
	}
	return fmt.Errorf("a stored %s is damaged: restore the data folder from a copy, or choose another with --data", what)
}
