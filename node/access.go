package node

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/connector"
)

// Access says who may use a node's API and read its data folder. Its fields follow
// the rules of Config's, and "none" forgets a file that the last start had.
type Access struct {
	// APITokenFile holds the token that clients must show. An API off loopback needs one.
	APITokenFile string `json:"api_token_file,omitempty"`
	// APICert and APIKey are PEM files, with which the API takes TLS.
	APICert string `json:"api_cert,omitempty"`
	APIKey  string `json:"api_key,omitempty"`
	// Secrets is the folder from which table options may read ${file:PATH}.
	Secrets string `json:"secrets,omitempty"`
	// Hidden are more files that no table may use, such as those of --config and
	// --join-file. They add to the last start's, and stay hidden while they exist.
	Hidden []string `json:"hidden,omitempty"`

	// APIToken is the token where there is no APITokenFile. It is not remembered.
	APIToken string `json:"-"`
	// EncryptionKeyFile makes a new data folder an encrypted one, which remembers where its key is.
	EncryptionKeyFile string `json:"-"`
}

const none = "none"

// remembered returns the path that was given, in full, or else the last start's.
func remembered(given, last string) string {
	if given == none {
		return ""
	}
	return cmp.Or(inFull(given), last)
}

// or fills in what was left out from last.
func (a Access) or(last Access) Access {
	if a.APICert == none {
		last.APIKey = ""
	}
	a.APITokenFile, a.Secrets = remembered(a.APITokenFile, last.APITokenFile), remembered(a.Secrets, last.Secrets)
	a.APICert, a.APIKey = remembered(a.APICert, last.APICert), remembered(a.APIKey, last.APIKey)
	a.Hidden = regularFiles(slices.Concat(a.Hidden, last.Hidden))
	return a
}

// regularFiles returns, in full and once each, the paths that name files. A pipe's name may later mean another.
func regularFiles(paths []string) (files []string) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !slices.Contains(files, inFull(path)) {
			files = append(files, inFull(path))
		}
	}
	return files
}

// checkKeyFile refuses a key that would be stolen along with what it protects.
func checkKeyFile(keyFile, data string) error {
	if inside, err := filepath.Rel(inFull(data), inFull(keyFile)); keyFile != "" && err == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("the key %s is in the data folder, where it protects nothing: keep it on another disk, or in a store of secrets", keyFile)
	}
	return nil
}

// tables returns what the node's tables may touch.
func (c Config) tables() connector.Env {
	// The last two are within reach of a node whose working directory is /, as in a container.
	private := []string{
		c.dataDir(), c.Access.APITokenFile, c.Access.APIKey, c.Access.EncryptionKeyFile, c.Scaling.KubernetesAccount,
		"/proc", "/var/run/secrets/kubernetes.io",
	}
	return connector.Env{
		Dir: c.Files, Confined: true, Node: true, Secrets: c.Access.Secrets, Lookup: os.LookupEnv,
		Warn:    func(message string) { c.Log.Warn(message) },
		Private: slices.DeleteFunc(append(private, c.Access.Hidden...), func(path string) bool { return path == "" }),
	}
}

// inherited returns what keeps a worker on this machine from being a way around this node's guards.
func (c Config) inherited() (flags, env []string) {
	for _, flag := range [][]string{
		{"--secrets", c.Access.Secrets}, {"--api-token-file", c.Access.APITokenFile}, {"--encryption-key-file", c.Access.EncryptionKeyFile},
		{"--api-cert", c.Access.APICert}, {"--api-key", c.Access.APIKey},
	} {
		if flag[1] != "" {
			flags = append(flags, flag...)
		}
	}
	for _, path := range c.Access.Hidden {
		flags = append(flags, "--hide", path)
	}
	return flags, []string{client.TokenVariable + "=" + c.Access.APIToken}
}
