package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/size"
	"github.com/weir-stream/weir/node"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:      "backup",
		Usage:     "save a running site to a file, or with - to standard output",
		ArgsUsage: "FILE",
		Description: "It holds the site's members, tables, queries, state, posted rows and kept results, but not the files\n" +
			"that tables read or write. It also holds the site's key, unencrypted: keep it secret.",
		Flags:  clientFlags(),
		Action: backUp,
	}
}

func backUp(c *cli.Context) error {
	if err := wantArguments(c, 1); err != nil {
		return err
	}
	var made node.BackupInfo
	fetch := func(to *os.File) error {
		from, err := connect(c).Backup(c.Context)
		if err != nil {
			return err
		}
		defer func() { _ = from.Close() }()
		if made, err = node.InspectBackup(io.TeeReader(from, to)); err != nil {
			// Not wrapped, since a reader that has gone is a failure here.
			return cmp.Or(c.Err(), errors.New("the backup failed: "+err.Error()))
		}
		return nil
	}
	var err error
	path := c.Args().First()
	switch {
	case path != "-":
		err = replaceBackup(path, fetch)
	case isTerminal(os.Stdout):
		err = usagef("a backup is not text: give a file's name, or send standard output to a file or a pipe")
	default:
		path, err = "standard output", fetch(os.Stdout)
	}
	if err == nil {
		fmt.Fprintf(os.Stderr, "Saved %s to %s (%s).\nIt holds the site's key: keep it secret.\n", describeBackup(made), printable(path), size.Format(made.Bytes))
	}
	return err
}

func describeBackup(b node.BackupInfo) string {
	count := func(n int, one, many string) string {
		if n == 1 {
			return "1 " + one
		}
		return fmt.Sprint(n, " ", many)
	}
	return fmt.Sprintf("site %s, with %s and %s,", printable(b.Site), count(b.Tables, "table", "tables"), count(b.Queries, "query", "queries"))
}

// replaceBackup has write fill a file that only its owner can read, and gives that its name once it is on disk.
func replaceBackup(path string, write func(*os.File) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := checkReplaceable(path); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".weir-backup-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	if err = cmp.Or(write(draft), draft.Sync(), draft.Close(), checkReplaceable(path)); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = folder.Sync(), folder.Close() // Some systems cannot sync a folder, and have no need to.
	}
	return nil
}

func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file: give a file's name, or - for standard output", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is a backup (%w): choose another name", path, errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	if start, _ := io.ReadAll(io.LimitReader(file, int64(len(client.BackupPrefix)))); info.Size() > 0 && string(start) != client.BackupPrefix {
		return fmt.Errorf("%s exists and is not a backup: choose another name, or remove it first", path)
	}
	return nil
}

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:      "restore",
		Usage:     "make a data folder from a backup, or with - from standard input",
		ArgsUsage: "FILE",
		Description: "The folder is that of a site of one node, with the name and key of the site that was saved.\n" +
			"Once that node has started, other sites turn the site's earlier nodes away for good.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "data", Usage: "the empty or new `DIR` to fill"},
			&cli.StringFlag{Name: "encryption-key-file", Usage: "encrypt the folder with the key in `FILE`"},
		},
		Action: restore,
	}
}

func restore(c *cli.Context) (err error) {
	if err := wantArguments(c, 1); err != nil {
		return err
	}
	path, dir, from := c.Args().First(), c.String("data"), os.Stdin
	if dir == "" {
		return usagef("weir restore needs --data, with an empty or new folder")
	}
	if path == "-" {
		path = "standard input"
	} else if from, err = os.Open(path); err != nil {
		return fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err))
	}
	defer func() { _ = from.Close() }()
	b, err := node.Restore(c.Context, from, dir, c.String("encryption-key-file"))
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	fmt.Fprintf(os.Stderr, "Restored %s as of %s.\n"+
		"Rows posted and statements deployed since then are gone, and later results may come again, changed.\n"+
		"Stop the site's old nodes, which other sites will turn away for good, and then run: weir node --data %s\n",
		describeBackup(b), b.Taken.Format(time.RFC3339), printable(dir))
	if info, err := os.Stat(b.Files); err != nil || !info.IsDir() {
		warn(fmt.Sprintf("the site had its files in %s, which is not here: give weir node another folder with --files", b.Files))
	}
	return nil
}
