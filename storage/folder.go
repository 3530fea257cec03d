package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// The format file marks a folder as weir's, and gives its layout's version.
const (
	formatFile    = "FORMAT"
	draftSuffix   = ".new"
	formatDraft   = formatFile + draftSuffix
	formatLine    = "weir data folder, format %d\n"
	folderVersion = 2
)

// claimFolder checks that dir is a data folder that this release can read, or
// makes it one. It writes nothing in a folder that holds other files.
func claimFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return unusable(dir, err)
	}
	text, err := os.ReadFile(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return markFolder(dir)
	}
	if err != nil {
		return unusable(dir, err)
	}
	var version uint
	if _, err := fmt.Sscanf(string(text), formatLine, &version); err != nil || version == 0 {
		return foreign(dir)
	}
	if version > folderVersion {
		return fmt.Errorf("the data folder %s has format %d, and this weir reads up to %d: upgrade weir, or choose another folder with --data",
			dir, version, folderVersion)
	}
	if version < folderVersion {
		return fmt.Errorf("the data folder %s has format %d, from before weir's first release, and this weir reads %d: choose another folder with --data",
			dir, version, folderVersion)
	}
	return nil
}

func markFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return unusable(dir, err)
	}
	for _, entry := range entries {
		// A fresh volume has lost+found.
		if name := entry.Name(); name != formatDraft && name != "lost+found" {
			return foreign(dir)
		}
	}
	if err := writeFormat(dir); err != nil {
		return unusable(dir, err)
	}
	return nil
}

func writeFormat(dir string) error {
	// Keys go in here, and the user may have made the folder open to all.
	if err := os.Chmod(dir, 0o700); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return replaceFile(dir, formatFile, fmt.Appendf(nil, formatLine, folderVersion))
}

// replaceFile leaves a file whole, old or new, whenever a crash comes.
func replaceFile(dir, name string, text []byte) error {
	draft, err := os.Create(filepath.Join(dir, name+draftSuffix))
	if err != nil {
		return err
	}
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), filepath.Join(dir, name)); err != nil {
		return err
	}
	return syncFolder(dir)
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func foreign(dir string) error {
	return fmt.Errorf("the folder %s holds files that are not weir's: choose an empty or new folder with --data", dir)
}

func unusable(dir string, err error) error {
	return fmt.Errorf("cannot use the data folder %s (%w): mend that, or choose another folder with --data", dir, err)
}
