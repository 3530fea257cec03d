// Package access_test tries the API's guard, encryption, secrets and fleets on real nodes.
package access_test

import (
	"bytes"
	"context"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
)

var (
	must       = testenv.Must
	eventually = testenv.Eventually
)

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// weir runs a command, which must end with status and print each of the parts of want that | divides.
func weir(t *testing.T, status int, want string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), testenv.Binary(t), args...)
	command.Env = append(os.Environ(), "WEIR_API_TOKEN=", "WEIR_API_CA=")
	stdout, stderr := testenv.Run(t, command, status, want)
	return stdout + stderr
}

// markedFiles returns the files under dir that hold the marker.
func markedFiles(t *testing.T, dir string) (found []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(marker)) {
			found = append(found, path)
		}
		return err
	}))
	return found
}

// seeker cancels a tail once that has written some text.
type seeker struct {
	want   string
	seen   bytes.Buffer
	cancel context.CancelFunc
}

func (s *seeker) Write(p []byte) (int, error) {
	if s.seen.Write(p); strings.Contains(s.seen.String(), s.want) {
		s.cancel()
	}
	return len(p), nil
}

// awaitRow waits until a query has a result with some text.
func awaitRow(t *testing.T, n *client.Client, query, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	s := &seeker{want: want, cancel: cancel}
	if err := n.Tail(ctx, query, url.Values{"from": {"0"}}, s); !strings.Contains(s.seen.String(), want) {
		t.Fatalf("no result has %s, and the tail ended with %v after:\n%s", want, err, &s.seen)
	}
}
