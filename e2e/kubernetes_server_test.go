//go:build unix

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

// kube is a real API server with its etcd, on loopback.
type kube struct {
	t                *testing.T
	port             string
	authority, admin string
	http             *http.Client
}

func freePort(t *testing.T) string {
	listener := listen(t)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	_ = listener.Close()
	return port
}

// daemon runs a program until the test ends, and shows the end of its log if that fails.
func daemon(t *testing.T, program string, args ...string) {
	log := &stream{t: t}
	c := exec.Command(program, args...)
	c.Stderr = log
	if err := c.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = c.Process.Kill()
		_ = c.Wait() // It was killed.
		if t.Failed() {
			t.Logf("%s: %s", program, log.text[max(0, len(log.text)-2000):])
		}
	})
}

func startKube(t *testing.T) *kube {
	etcd, server := testenv.Program(t, "etcd"), testenv.Program(t, "kube-apiserver")
	dir := t.TempDir()
	k := &kube{t: t, port: freePort(t), admin: rand.Text()}
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	der, _ := x509.MarshalECPrivateKey(key)
	write(t, dir, "key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	write(t, dir, "users", k.admin+",admin,admin,system:masters\n")

	store := "http://127.0.0.1:" + freePort(t)
	daemon(t, etcd, "--data-dir", dir+"/etcd", "--listen-client-urls", store, "--advertise-client-urls", store, "--listen-peer-urls", "http://127.0.0.1:0")
	daemon(t, server, "--etcd-servers", store, "--cert-dir", dir, "--secure-port", k.port,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
		"--authorization-mode", "RBAC", "--token-auth-file", dir+"/users", "--service-account-issuer", "https://127.0.0.1:"+k.port,
		"--service-account-key-file", dir+"/key", "--service-account-signing-key-file", dir+"/key")
	testenv.Eventually(t, "the API server is ready", func() bool {
		authority, _ := os.ReadFile(filepath.Join(dir, "apiserver.crt"))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority)
		k.authority, k.http = string(authority), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		code, _ := k.send(k.admin, "GET", "/readyz", "")
		return code == http.StatusOK
	})
	return k
}

// send returns 0 if there is no answer. A patch is applied as kubectl apply --server-side does.
func (k *kube) send(token, method, path, body string) (code int, answer []byte) {
	request, _ := http.NewRequestWithContext(k.t.Context(), method, "https://127.0.0.1:"+k.port+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	if request.Header.Set("Content-Type", "application/json"); method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
		request.URL.RawQuery = "fieldManager=test&fieldValidation=Strict"
	}
	response, err := k.http.Do(request)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ = io.ReadAll(response.Body)
	return response.StatusCode, answer
}

func kubeCall[T any](k *kube, token, method, path, body string) (object T) {
	k.t.Helper()
	if code, answer := k.send(token, method, path, body); code/100 != 2 || json.Unmarshal(answer, &object) != nil {
		k.t.Fatalf("%s %s: %d %s", method, path, code, answer)
	}
	return object
}

var manifestHead = regexp.MustCompile(`apiVersion: (\S+)\nkind: (\S+)\nmetadata:\n  name: (\S+)(?:\n  namespace: (\S+))?`)

func (k *kube) apply(manifest string) {
	k.t.Helper()
	head, path := manifestHead.FindStringSubmatch(manifest), "/apis/"
	if head[1] == "v1" {
		path = "/api/"
	}
	if path += head[1]; head[4] != "" {
		path += "/namespaces/" + head[4]
	}
	kubeCall[struct{}](k, k.admin, http.MethodPatch, path+"/"+strings.ToLower(head[2])+"s/"+head[3], manifest)
}

func (k *kube) tokenOf(namespace, account string) string {
	path := "/api/v1/namespaces/" + namespace + "/serviceaccounts/" + account + "/token"
	return kubeCall[struct{ Status struct{ Token string } }](k, k.admin, http.MethodPost, path, `{"spec":{}}`).Status.Token
}
