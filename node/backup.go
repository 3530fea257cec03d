package node

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/weir-stream/weir/node/internal/api"
	"github.com/weir-stream/weir/node/internal/backup"
	"github.com/weir-stream/weir/storage"
)

// BackupInfo describes a backup of a site, which a node gives at GET /v1/backup.
type BackupInfo struct {
	// Site is the name of the site, as it was at the time Taken.
	Site  string
	Taken time.Time
	// Tables and Queries count those that it holds, and Bytes is its size.
	Tables, Queries int
	Bytes           int64
	// Files is the --files of the node that made it.
	Files string
}

// InspectBackup reads a backup to its end, and fails unless it is whole.
func InspectBackup(from io.Reader) (BackupInfo, error) { return describe(backup.Inspect(from)) }

// Restore makes data, a new or empty folder, the data folder of the only node of a backup's
// site. If it fails, the folder is as it was. Once that node has started, other sites
// deal with it and with none of the site's earlier nodes. With a keyFile, the folder is encrypted.
func Restore(ctx context.Context, from io.Reader, data, keyFile string) (BackupInfo, error) {
	if err := checkKeyFile(keyFile, data); err != nil {
		return BackupInfo{}, err
	}
	return describe(backup.Restore(ctx, from, data, keyFile, func(store *storage.Store, c backup.Contents) error {
		var kept settings
		if err := json.Unmarshal(c.Settings, &kept); err != nil || kept.Version > settingsVersion {
			return errors.New("its settings were written by a newer weir: upgrade this one")
		}
		// A file must not bring commands to run, and a trial restore must not stop the real site's workers.
		kept.Scaling = Scaling{}
		return kept.store(store)
	}))
}

func describe(c backup.Contents, err error) (BackupInfo, error) {
	if err != nil {
		return BackupInfo{}, err
	}
	var kept settings
	_ = json.Unmarshal(c.Settings, &kept) // Only a restore needs them.
	return BackupInfo{Site: c.Site, Taken: c.Taken, Tables: c.Tables, Queries: c.Queries, Bytes: c.Bytes, Files: kept.Files}, nil
}

func (b backend) Backup(ctx context.Context, to io.Writer) error {
	key := b.federation.SiteKey()
	if key == nil {
		return api.ErrNoSiteKey
	}
	kept, _, err := b.store.Local(settingsKey)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.HoldInput(ctx)
	return backup.Write(ctx, to, backup.Source{Site: b.Self().Site, Key: key, Settings: kept, Catalog: b.catalog, Export: b.keeper.Export})
}
