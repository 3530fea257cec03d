package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// draftName is inside the folder, which may be the root of a volume.
	draftName = "unfinished-restore"
	// formatFile is what makes a folder a data folder. A node refuses one that has only other files.
	formatFile = "FORMAT"
)

// buildFolder has build fill a draft, and then moves what that holds into dir.
func buildFolder(dir string, build func(draft string) error) (err error) {
	entries, err := os.ReadDir(dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return unusable(dir, err)
	}
	for _, entry := range entries {
		switch entry.Name() {
		case "lost+found":
		case draftName:
			return fmt.Errorf("the folder %s holds a restore that is under way, or was killed: empty it, or choose another with --data", dir)
		default:
			return fmt.Errorf("the folder %s is not empty: choose an empty or new one with --data", dir)
		}
	}
	draft := filepath.Join(dir, draftName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return unusable(dir, err)
	}
	if err := os.Mkdir(draft, 0o700); err != nil {
		return unusable(dir, err)
	}
	made := []string{draft}
	if err = build(draft); err == nil {
		if err = publish(draft, dir, &made); err == nil {
			return nil
		}
		err = unusable(dir, err)
	}
	for _, path := range made {
		err = errors.Join(err, os.RemoveAll(path))
	}
	if isNew {
		_ = os.Remove(dir) // It stays if another has put something there.
	}
	return err
}

// publish moves the format file last, and only once the rest is sure to be there.
func publish(draft, dir string, moved *[]string) error {
	if err := os.Chmod(dir, 0o700); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	move := func(name string) error {
		err := os.Rename(filepath.Join(draft, name), filepath.Join(dir, name))
		if err == nil {
			*moved = append(*moved, filepath.Join(dir, name))
		}
		return err
	}
	entries, err := os.ReadDir(draft)
	for _, entry := range entries {
		if err == nil && entry.Name() != formatFile {
			err = move(entry.Name())
		}
	}
	if err != nil {
		return err
	}
	syncFolder(dir)
	if err := move(formatFile); err != nil {
		return err
	}
	err = os.Remove(draft)
	syncFolder(dir)
	syncFolder(filepath.Join(dir, ".."))
	return err
}

// syncFolder does what it can: some systems cannot sync a folder, and have no need to.
func syncFolder(dir string) {
	if folder, err := os.Open(dir); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
}

func unusable(dir string, err error) error {
	return fmt.Errorf("cannot use the folder %s (%w): mend that, or choose another with --data", dir, err)
}
