package site

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/testenv"
)

func FuzzUnpack(f *testing.F) {
	code := []byte("\x00asm and so on")
	f.Add(pack(code))
	f.Add(pack([]byte("another module")))
	f.Add(pack(make([]byte, plan.MaxModuleBytes+1))[:200])
	f.Fuzz(func(t *testing.T, packed []byte) {
		got, err := unpack(packed, hashOf(code))
		if err == nil && !bytes.Equal(got, code) || err != nil && bytes.Equal(packed, pack(code)) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestModulesThatNothingUsesAreSwept(t *testing.T) {
	cache := t.TempDir()
	s, err := New(Config{Name: "oslo", Cores: 1, MemoryBytes: 1 << 30, Shedder: "fair", ModuleCache: cache})
	testenv.Must(t, err)
	defer s.Close()
	hashes := map[string]string{}
	for _, name := range []string{"named", "recent", "idle"} {
		hashes[name], err = s.AddModule(t.Context(), []byte(name))
		testenv.Must(t, errors.Join(err, os.Mkdir(filepath.Join(cache, hashes[name]), 0o700)))
		if name != "recent" {
			s.modules[moduleKey{"oslo", hashes[name]}].usedAt = time.Now().Add(-moduleLife)
		}
	}
	s.defined[definitionKey{functionKind, "f"}] = &definition{kind: functionKind, function: &plan.Function{Module: hashes["named"]}}
	s.started = s.started.Add(-2 * moduleLife)
	s.sweepModules()
	for name, hash := range hashes {
		_, onDisk := os.Stat(filepath.Join(cache, hash))
		_, inMemory := s.ownModule(hash)
		if kept := name != "idle"; (onDisk == nil) != kept || (inMemory == nil) != kept {
			t.Errorf("the %s module gives %v and %v", name, onDisk, inMemory)
		}
	}
}
