package storage

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/hashicorp/raft"

	"github.com/weir-stream/weir/internal/shard"
)

const (
	encryptionFile    = "ENCRYPTED"
	encryptionVersion = 1

	leastKeyBytes = 32
	mostKeyBytes  = 4 << 10
)

var (
	// ErrKey is wrapped by the error for a folder and an encryption key that do not go together.
	ErrKey = errors.New("cannot open the data folder")
	// ErrNotEncrypted is wrapped too, if that is because the folder was made without a key.
	ErrNotEncrypted = errors.New("it is not encrypted")
)

// encryption is what an encrypted folder says of its key, in the clear.
type encryption struct {
	Version int    `json:"version"`
	Salt    string `json:"salt"`
	// Check tells a wrong key from a damaged folder.
	Check   []byte `json:"check"`
	KeyFile string `json:"key_file"`
}

// keys are derived from the user's. They are all nil in a folder that is not encrypted.
type keys struct {
	file              string
	badger            []byte
	values, snapshots cipher.Block
}

// KeyFile returns the path of the file with the folder's key, or "" if it is not encrypted.
func (s *Store) KeyFile() string { return s.keys.file }

func (s *Store) keyError(format string, arguments ...any) error {
	return fmt.Errorf("%w %s: %w", ErrKey, s.dir, fmt.Errorf(format, arguments...))
}

// unlock finds the folder's keys, and makes it an encrypted one if it is new and there is a key file.
func (s *Store) unlock(keyFile string) error {
	stored, err := s.readEncryption()
	if err != nil || stored.Version == 0 && keyFile == "" {
		return err
	}
	if _, err := os.Stat(s.badgerDir()); err == nil && stored.Version == 0 {
		return s.keyError("%w: leave out --encryption-key-file or, to encrypt it, run `weir backup` and then `weir restore --encryption-key-file` into a new folder", ErrNotEncrypted)
	}
	if s.keys.file, err = filepath.Abs(cmp.Or(keyFile, stored.KeyFile)); err != nil {
		return err
	}
	secret, err := s.readKey()
	if err != nil {
		return err
	}
	next := encryption{Version: encryptionVersion, Salt: cmp.Or(stored.Salt, rand.Text()), KeyFile: s.keys.file}
	derive := func(purpose string) []byte {
		key, _ := hkdf.Key(sha256.New, secret, []byte(next.Salt), "weir "+purpose, 32) // Only a greater length fails.
		return key
	}
	if next.Check = derive("check"); stored.Version != 0 && !bytes.Equal(next.Check, stored.Check) {
		return s.keyError("it was encrypted with another key than the one in %s: give --encryption-key-file the right one", s.keys.file)
	}
	s.keys.badger = derive("badger")
	s.keys.values, _ = aes.NewCipher(derive("values")) // 32 bytes always make a key.
	s.keys.snapshots, _ = aes.NewCipher(derive("snapshots"))
	if next.KeyFile == stored.KeyFile {
		return nil
	}
	text, _ := json.Marshal(next) // Plain fields always encode.
	return replaceFile(s.dir, encryptionFile, append(text, '\n'))
}

// readEncryption returns version 0 for a folder that is not encrypted.
func (s *Store) readEncryption() (e encryption, err error) {
	text, err := os.ReadFile(filepath.Join(s.dir, encryptionFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return e, nil
	case err != nil:
		return e, err
	case json.Unmarshal(text, &e) != nil || e.Version < 1:
		return e, s.damaged("the file " + encryptionFile + " cannot be read")
	case e.Version > encryptionVersion:
		return e, s.keyError("it was encrypted by a newer weir: upgrade this one")
	}
	return e, nil
}

func (s *Store) readKey() (secret []byte, err error) {
	file, err := os.Open(s.keys.file)
	if err == nil {
		defer func() { _ = file.Close() }()
		secret, err = io.ReadAll(io.LimitReader(file, mostKeyBytes+1))
	}
	if err != nil {
		return nil, s.keyError("its encryption key cannot be read (%w): give --encryption-key-file the file that holds it", err)
	}
	if len(secret) < leastKeyBytes || len(secret) > mostKeyBytes {
		return nil, s.keyError("a key has from %d to %d random bytes, and %s has not: make one with `openssl rand -hex 32`", leastKeyBytes, mostKeyBytes, s.keys.file)
	}
	// An editor, or a store of secrets, may add or drop a line end.
	return bytes.TrimRight(secret, "\r\n"), nil
}

// encrypt has Badger encrypt its logs and tables, for which it needs caches.
func (k keys) encrypt(options badger.Options) badger.Options {
	if k.badger == nil {
		return options
	}
	return options.WithEncryptionKey(k.badger).WithBlockCacheSize(8 << 20).WithIndexCacheSize(32 << 20)
}

// keystream is that of one value, or nil if there is no encryption. A file's number
// can come again after a restart, so the value's checksum is part of the nonce.
func (v *valueFiles) keystream(e extent) cipher.Stream {
	if v.cipher == nil {
		return nil
	}
	nonce := sha256.Sum256(shard.Key(prefixExtent, e.file, uint64(e.offset), uint64(e.size), uint64(e.sum)))
	return cipher.NewCTR(v.cipher, nonce[:aes.BlockSize])
}

// encryptedSnapshots stores each snapshot as a nonce and then its ciphertext.
type encryptedSnapshots struct {
	raft.SnapshotStore
	cipher cipher.Block
}

func (k keys) encryptSnapshots(files raft.SnapshotStore) raft.SnapshotStore {
	if k.snapshots == nil {
		return files
	}
	return encryptedSnapshots{files, k.snapshots}
}

func (s encryptedSnapshots) Create(version raft.SnapshotVersion, index, term uint64, nodes raft.Configuration, nodesIndex uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, nodes, nodesIndex, t)
	if err != nil {
		return nil, err
	}
	nonce := make([]byte, aes.BlockSize)
	_, _ = rand.Read(nonce) // It never fails.
	if _, err := sink.Write(nonce); err != nil {
		return nil, errors.Join(err, sink.Cancel())
	}
	return encryptedSink{sink, cipher.StreamWriter{S: cipher.NewCTR(s.cipher, nonce), W: sink}}, nil
}

type encryptedSink struct {
	raft.SnapshotSink
	to io.Writer
}

func (s encryptedSink) Write(p []byte) (int, error) { return s.to.Write(p) }

func (s encryptedSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, file, err := s.SnapshotStore.Open(id)
	if err != nil {
		return nil, nil, err
	}
	nonce := make([]byte, aes.BlockSize)
	if _, err := io.ReadFull(file, nonce); err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	meta.Size -= aes.BlockSize // Raft tells a follower how much to expect.
	return meta, struct {
		io.Reader
		io.Closer
	}{cipher.StreamReader{S: cipher.NewCTR(s.cipher, nonce), R: file}, file}, nil
}
