package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/storage"
)

func (c Config) storeDir() string {
	if c.isWorker() {
		return filepath.Join(c.dataDir(), "worker")
	}
	return c.dataDir()
}

func (n *Node) openStore() (*storage.Store, error) {
	dir, options := n.config.storeDir(), &storage.Options{KeyFile: n.config.Access.EncryptionKeyFile, Log: n.config.Log}
	if n.config.isWorker() {
		return n.openWorkerStore(dir, options)
	}
	store, err := storage.Open(dir, options)
	if errors.Is(err, storage.ErrNotEncrypted) && neverRan(dir) {
		// It is not deleted here, since a site may have admitted its key before that start failed.
		return nil, fmt.Errorf("the data folder %s is not encrypted, and is only what a start that failed has left: "+
			"empty it and start again, or choose another folder with --data", dir)
	}
	return store, err
}

// neverRan reports whether dir is a data folder in which no start has worked.
func neverRan(dir string) bool {
	store, err := storage.Open(dir, nil)
	if err != nil {
		return false
	}
	_, ran, err := store.Local(settingsKey)
	return errors.Join(err, store.Close()) == nil && !ran
}

// openWorkerStore gives a provider's worker a new store for each run, inside its data
// folder. It holds nothing of value, so an old volume is as good as an empty one.
func (n *Node) openWorkerStore(dir string, options *storage.Options) (*storage.Store, error) {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		// Opening it shows that it is weir's, and that no one is using it.
		if old, err := storage.Open(dir, nil); err == nil {
			_ = old.Close() // It is about to go.
		} else if !errors.Is(err, shard.ErrDamaged) && !errors.Is(err, shard.ErrFull) && !errors.Is(err, storage.ErrKey) {
			return nil, err
		}
		if err := os.RemoveAll(dir); err != nil {
			return nil, err
		}
	}
	store, err := storage.Open(dir, options)
	if err == nil {
		n.closers = append(n.closers, func() error { return os.RemoveAll(dir) })
	}
	return store, err
}
