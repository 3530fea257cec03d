package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node/internal/replica"
	"github.com/weir-stream/weir/storage"
)

func sample(t testing.TB, value []byte) []byte {
	var file bytes.Buffer
	w := newWriter(&file)
	testenv.Must(t, w.record(beginKind, []byte("a"), []byte("2020-01-01T00:00:00Z"), nil, nil))
	testenv.Must(t, w.record(entryKind, []byte("table"), []byte("t"), nil))
	w.flush()
	testenv.Must(t, w.record(unitKind, []byte("table t 1")))
	w.flush()
	testenv.Must(t, w.record(pairKind, []byte("k"), value))
	testenv.Must(t, w.record(endKind))
	return file.Bytes()
}

func TestEveryCutAndEveryChangedBitIsRefused(t *testing.T) {
	whole := sample(t, []byte("v"))
	if c, err := Inspect(bytes.NewReader(whole)); err != nil || c.Tables != 1 || c.Bytes != int64(len(whole)) {
		t.Fatal(c, err)
	}
	for i := range whole {
		if _, err := Inspect(bytes.NewReader(whole[:i])); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("cut short after %d bytes", i)) {
			t.Errorf("cut at %d: %v", i, err)
		}
		for bit := range 8 {
			changed := bytes.Clone(whole)
			changed[i] ^= 1 << bit
			if _, err := Inspect(bytes.NewReader(changed)); err == nil {
				t.Errorf("bit %d of byte %d can change unseen", bit, i)
			}
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("\x01\x04\x01a\x142020-01-01T00:00:00Z\x00\x00\x03\x01\x01u\x04\x02\x01k\x01v\x05\x00"))
	f.Add([]byte("\x04\x02\xff\xff\xff\xff\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, records []byte) {
		var file bytes.Buffer
		w := newWriter(&file)
		w.add(records)
		w.flush()
		if _, err := Inspect(&file); err == nil && !bytes.HasSuffix(records, []byte{byte(endKind), 0}) {
			t.Error("records without an end were taken for whole")
		}
		if _, err := Inspect(bytes.NewReader(append([]byte("weir backup, format 1\n"), records...))); err == nil && len(records) < blockHead {
			t.Error("less than a block was taken for whole")
		}
	})
}

// testSite has a real catalog, key and Keeper, and takes its units' pairs from data.
type testSite struct {
	Source
	keeper     *replica.Keeper
	federation *federation.Federation
	data       map[string]map[string]string
	exported   []string
	// during is called before each export.
	during func() error
}

func newTestSite(t *testing.T) *testSite {
	store, err := storage.Open(t.TempDir(), nil)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, store.Close()) })
	host, err := federation.Listen(federation.HostConfig{Listen: "127.0.0.1:0", Store: store})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, host.Close()) })
	voting, err := host.CatalogConfig()
	testenv.Must(t, err)
	s := &testSite{data: map[string]map[string]string{}, during: func() error { return nil }}
	s.Catalog, err = storage.OpenCatalog(t.Context(), store, voting)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Catalog.Close()) })
	s.keeper, err = replica.Start(replica.Config{Node: host.ID(), Store: store, Catalog: s.Catalog})
	testenv.Must(t, err)
	t.Cleanup(s.keeper.Close)
	s.federation, err = federation.Start(t.Context(), federation.Config{Host: host, Site: "a", Catalog: s.Catalog})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.federation.Close()) })
	s.Site, s.Key = "a", s.federation.SiteKey()
	s.Export = func(_ context.Context, unit string, visit func(key, value []byte) error) error {
		s.exported = append(s.exported, unit)
		err := s.during()
		for key, value := range s.data[unit] {
			err = errors.Join(err, visit([]byte(key), []byte(value)))
		}
		return err
	}
	return s
}

func (s *testSite) deploy(t *testing.T, changes ...storage.Change) {
	edition := storage.Change{Entry: storage.Entry{Kind: "site/edition", Name: "latest", Value: fmt.Append(nil, rand.Uint32())}}
	testenv.Must(t, s.Catalog.Apply(t.Context(), append(changes, edition)...))
}

func (s *testSite) add(t *testing.T, unit string, pairs map[string]string) {
	s.data[unit] = pairs
	s.deploy(t, s.keeper.Place(replica.Unit{Name: unit})...)
}

func keepNothing(*storage.Store, Contents) error { return nil }

func TestADeploymentStartsABackupAgain(t *testing.T) {
	large := make([]byte, commitBytes+blockBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	s := newTestSite(t)
	s.add(t, "table a 1", map[string]string{"b1": string(large), "b2": "", "trimmed": "x"})
	s.add(t, "table dropped 2", map[string]string{"b": "x"})
	s.add(t, "query z 3", map[string]string{"c": "state"})
	s.during = func() error {
		if len(s.exported) != 3 {
			return nil
		}
		delete(s.data["table a 1"], "trimmed")
		s.deploy(t, replica.Remove("table dropped 2"))
		return errors.New("there is no such unit")
	}
	var file bytes.Buffer
	testenv.Must(t, Write(t.Context(), &file, s.Source))
	if got := strings.Join(s.exported[3:], ", "); got != "query z 3, table a 1" {
		t.Errorf("the second attempt read %s", got)
	}

	dir := filepath.Join(t.TempDir(), "new")
	_, err := Restore(t.Context(), &file, dir, "", keepNothing)
	testenv.Must(t, err)
	store, err := storage.Open(dir, nil)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, store.Close()) }()
	if names, err := store.Shards(); len(names) != 2 {
		t.Fatal(names, err)
	}
	for _, unit := range s.exported[3:] {
		kept, err := store.Shard(unit)
		testenv.Must(t, err)
		got := map[string]string{}
		testenv.Must(t, kept.Scan([]byte{0}, []byte{0xff}, func(key, value []byte) bool {
			if key[0] != shard.Delivery {
				got[string(key)] = string(value)
			}
			return true
		}))
		if !maps.Equal(got, s.data[unit]) {
			t.Errorf("%s has %d pairs, which are not those that were saved", unit, len(got))
		}
	}
}

func TestABackupThatFailedSaysWhyAndRestoresNothing(t *testing.T) {
	s := newTestSite(t)
	s.add(t, "table a 1", map[string]string{"b": "x"})
	for want, during := range map[string]func() error{
		"its node has gone":         func() error { return errors.New("its node has gone") },
		"a deployment came between": func() error { s.deploy(t); return t.Context().Err() },
	} {
		var file bytes.Buffer
		if s.during = during; Write(t.Context(), &file, s.Source) == nil {
			t.Errorf("the backup worked although %s", want)
		}
		dir := t.TempDir()
		if _, err := Restore(t.Context(), &file, dir, "", keepNothing); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Error(left, err)
		}
	}
}

func TestTokensDoNotOutliveARestore(t *testing.T) {
	s := newTestSite(t)
	_, err := s.federation.Invite(t.Context(), federation.Invitation{Uses: 1, Node: true})
	testenv.Must(t, err)
	store, err := storage.Open(t.TempDir(), nil)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, store.Close()) }()
	c := Contents{key: s.Key, entries: s.Catalog.List()}
	testenv.Must(t, c.adopt(t.Context(), store))
	node, _, err := federation.Adopt(store, c.key, c.entries)
	testenv.Must(t, err)
	catalog, err := storage.OpenCatalog(t.Context(), store, storage.CatalogConfig{Node: node})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, catalog.Close()) }()
	const tokens = "federation/node-invitation"
	if before, after := len(s.Catalog.List(tokens)), len(catalog.List(tokens)); before != 1 || after != 0 {
		t.Errorf("there were %d tokens, and are %d", before, after)
	}
}
