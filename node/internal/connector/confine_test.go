package connector

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
)

const privateText = "k\nprivate\n"

// nodeFolder has a node's own things among its tables' files, and links to them.
func nodeFolder(t *testing.T) Env {
	env := folderOf(t, "rows/r.csv", "k\npublic\n", "rows/token", privateText, "data/badger/r.csv", privateText, "secrets/r.csv", privateText,
		"other/FORMAT", dataMark+", format 2\n", "other/r.csv", privateText, "site.backup", client.BackupPrefix+"1\n")
	in := func(name string) string { return filepath.Join(env.Dir, name) }
	env.Confined, env.Secrets, env.Private = true, in("secrets"), []string{in("data"), in("rows/token")}
	outside := folderOf(t, "r.csv", privateText).Dir
	up, err := filepath.Rel(env.Dir, outside)
	testenv.Must(t, err)
	for link, target := range map[string]string{
		"deep": "data/badger", "file.csv": "rows/../data/badger/r.csv", "new.csv": "data/new.csv", "loop": "loop",
		"absolute": outside, "up": up, "fine": "rows/../rows",
	} {
		testenv.Must(t, os.Symlink(target, in(link)))
	}
	testenv.Must(t, os.Link(in("rows/token"), in("twin")))
	return env
}

func TestTablesCannotReachWhatIsTheNodes(t *testing.T) {
	env := nodeFolder(t)
	for _, path := range []string{
		"data/badger/r.csv", "deep/r.csv", "file.csv", "other/r.csv", "secrets/r.csv", "rows/token", "twin", "site.backup",
		"fine/../data/badger/r.csv", filepath.Join(env.Dir, "data/badger/r.csv"), "absolute/r.csv", "up/r.csv", "loop",
	} {
		if _, err := FromPath(path, env); err == nil {
			t.Errorf("%s was read", path)
		}
		if _, err := define(t, env, "k VARCHAR", "path", path).OpenDurableSink(nil, Resumption{Fresh: true}); err == nil {
			t.Errorf("%s was written", path)
		}
		if _, err := open(t, define(t, env, "k VARCHAR", "path", path, "follow", "true"), Start{}).Next(0, new(Block)); err == nil {
			t.Errorf("%s was followed", path)
		}
	}
	for _, path := range []string{"new.csv", "data/new.csv", "deep/new/r.csv", "other/new/r.csv", "file.csv", "twin"} {
		if _, err := env.create(path); !errors.Is(err, errPrivate) {
			t.Errorf("creating %s gave %v", path, err)
		}
	}
	for _, path := range []string{"data/badger/r.csv", "rows/token", "other/r.csv"} {
		if text, _ := os.ReadFile(filepath.Join(env.Dir, path)); string(text) != privateText {
			t.Errorf("%s now holds %q", path, text)
		}
	}
	if made, _ := filepath.Glob(filepath.Join(env.Dir, "[do]*", "new*")); len(made) > 0 {
		t.Errorf("%v were made", made)
	}
	if _, err := (Env{Confined: true, Secrets: filepath.Join(env.Dir, "rows"), Private: env.Private}).Variable("file:token"); !errors.Is(err, errPrivate) {
		t.Errorf("reading the node's token as a secret gave %v", err)
	}
}

func TestPatternsPassOverWhatIsTheNodes(t *testing.T) {
	env := nodeFolder(t)
	if paths, err := env.find("[d-fors]*/*"); !slices.Equal(paths, []string{"fine/r.csv", "rows/r.csv"}) {
		t.Errorf("got %v and %v", paths, err)
	}
	file, err := env.create("fine/a/b/out.csv")
	testenv.Must(t, err)
	testenv.Must(t, file.Close())
	_, err = os.Stat(filepath.Join(env.Dir, "rows/a/b/out.csv"))
	testenv.Must(t, err)
}

func TestSwappingAFolderForALinkGainsNothing(t *testing.T) {
	env := nodeFolder(t)
	in := func(name string) string { return filepath.Join(env.Dir, name) }
	var swapping sync.WaitGroup
	done := make(chan struct{})
	swapping.Go(func() {
		defer close(done)
		for range 2000 {
			for _, name := range []string{"rows", "deep"} {
				if err := errors.Join(os.Rename(in(name), in("swapped")), os.Rename(in("swapped"), in(name))); err != nil {
					t.Error(err)
					return
				}
			}
		}
	})
	defer swapping.Wait()
	for {
		if file, err := env.open("swapped/r.csv"); err == nil {
			text, _ := io.ReadAll(file)
			if testenv.Must(t, file.Close()); string(text) == privateText {
				t.Fatal("the data folder was read")
			}
		}
		select {
		case <-done:
			return
		default:
		}
	}
}
