package node_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node"
)

func TestAKeyForAFolderThatIsNotEncrypted(t *testing.T) {
	key, data := filepath.Join(t.TempDir(), "key"), t.TempDir()
	testenv.Must(t, os.WriteFile(key, []byte(strings.Repeat("k", 32)), 0o600))
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer func() { testenv.Must(t, taken.Close()) }()

	for _, start := range []struct{ api, key, want string }{
		{"127.0.0.1:0", key + ".absent", "cannot be read"},
		{taken.Addr().String(), "", "already in use"},
		{"127.0.0.1:0", key, "a start that failed has left: empty it"},
		{"127.0.0.1:0", "", ""},
		{"127.0.0.1:0", key, "run `weir backup`"},
	} {
		n, err := node.Start(t.Context(), node.Config{
			Data: data, Files: t.TempDir(), Site: "oslo", Listen: "127.0.0.1:0", API: start.api, Access: node.Access{EncryptionKeyFile: start.key},
		})
		if err == nil {
			testenv.Must(t, n.Close())
		}
		if (err == nil) != (start.want == "") || err != nil && !strings.Contains(err.Error(), start.want) {
			t.Fatalf("got %v, want %q", err, start.want)
		}
	}
}
