package access_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/cluster/clustertest"
)

// certify writes cert.pem and key.pem, for the loopback address.
func certify(t *testing.T, dir string) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return write(t, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))),
		write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
}

func TestOtherAddressesNeedAToken(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "data")
	weir(t, 2, "needs a token", "node", "--data", data, "--api", "0.0.0.0:0")
	weir(t, 1, "does not hold an API token", "node", "--data", data, "--api", "0.0.0.0:0", "--api-token-file", write(t, t.TempDir(), "token", "short"))
	weir(t, 2, "both --api-cert and --api-key", "node", "--data", data, "--api", "127.0.0.1:0", "--api-cert", "cert.pem")
}

func TestTokenAndTLSHoldAtEveryNodeOfASite(t *testing.T) {
	t.Parallel()
	c, dir := clustertest.New(t), t.TempDir()
	cert, key := certify(t, dir)
	token := write(t, dir, "token", rand.Text()+"\n")
	c.Credentials = client.Credentials{TokenFile: token, CAFile: cert}
	guarded := []string{"--api-token-file", token, "--api-cert", cert, "--api-key", key}
	a := clustertest.AddSite(t, c, "a", append(guarded, "--files", dir)...)

	weir(t, 1, "takes only TLS", "sites", "--api", strings.TrimPrefix(a.API, "https://"))
	weir(t, 1, "cannot trust", "sites", "--api", a.API)
	weir(t, 1, "needs its API token", "backup", filepath.Join(dir, "no"), "--api", a.API, "--api-ca", cert)
	weir(t, 1, "token is wrong", "sites", "--api", a.API, "--api-ca", cert, "--api-token-file", write(t, dir, "wrong", rand.Text()))
	weir(t, 0, "Saved site a", "backup", filepath.Join(dir, "site.backup"), "--api", a.API, "--api-ca", cert, "--api-token-file", token)
	for _, path := range []string{"token", "key.pem", "site.backup"} {
		if _, err := a.Deploy(t.Context(), "CREATE QUERY q AS SELECT * FROM '"+path+"'"); err == nil || !strings.Contains(err.Error(), "belongs to a node") {
			t.Errorf("reading %s gave %v", path, err)
		}
	}

	// One of the two nodes has to forward each post.
	b, err := c.AddNode(t.Context(), a, guarded...)
	must(t, err)
	_, err = a.Deploy(t.Context(), "CREATE TABLE posts (n BIGINT) WITH (connector = 'http')")
	must(t, err)
	for _, n := range []*client.Client{a.Client, b.Client} {
		_, err := n.Post(t.Context(), "posts", "", []byte(`{"n":1}`))
		must(t, err)
	}

	certify(t, dir)
	eventually(t, "the renewed certificate is served", func() bool {
		_, err := client.NewWith(a.API, c.Credentials).Self(t.Context())
		return err == nil
	})
}

func TestARestartKeepsTheGuardUntilToldOtherwise(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t)
	a := clustertest.AddSite(t, c, "a", "--api-token-file", write(t, t.TempDir(), "token", rand.Text()))
	a.Stop()
	must(t, a.Start(t.Context()))
	weir(t, 1, "needs its API token", "sites", "--api", a.API)
	a.Stop()
	must(t, a.Start(t.Context(), "--api-token-file", "none"))
	weir(t, 1, "does not use TLS", "sites", "--api", "https://"+a.API)

	backup := filepath.Join(t.TempDir(), "backup")
	weir(t, 0, "Saved site a", "backup", backup, "--api", a.API)
	// This is what a user sees who cannot read the data folder.
	must(t, os.Remove(filepath.Join(a.Data, client.PassFile)))
	weir(t, 1, "can read its data folder", "backup", backup, "--api", a.API)
	weir(t, 1, "can read its data folder", "invite", "--node", "--api", a.API)
	weir(t, 0, "weir", "invite", "--api", a.API)
}

func TestLocalWorkersAreAsGuardedAsTheirNode(t *testing.T) {
	t.Parallel()
	c, token := clustertest.New(t), write(t, t.TempDir(), "token", rand.Text())
	c.Credentials.TokenFile = token
	key := write(t, t.TempDir(), "key", rand.Text()+rand.Text())
	a := clustertest.AddSite(t, c, "a", "--api-token-file", token, "--encryption-key-file", key, "--provider", "local", "--min-nodes", "2", "--max-nodes", "2")
	eventually(t, "a worker has joined", func() bool {
		nodes, err := a.Nodes(t.Context())
		return err == nil && len(nodes) == 2 && nodes[0].State == client.Up && nodes[1].State == client.Up
	})
	// Only a node that has no token writes a pass.
	if passes, _ := filepath.Glob(filepath.Join(a.Data, "workers/*/worker", client.PassFile)); len(passes) > 0 {
		t.Errorf("a worker has no token, and so %v", passes)
	}
	if marks, _ := filepath.Glob(filepath.Join(a.Data, "workers/*/worker/ENCRYPTED")); len(marks) != 1 {
		t.Errorf("the encrypted workers' folders are %v", marks)
	}
}
