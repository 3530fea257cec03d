package node

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/node/internal/api"
)

// serveAPI starts to answer clients, with 503 until the server is ready.
func (n *Node) serveAPI() (*api.Server, error) {
	c, a := n.config, n.config.Access
	token, err := client.ReadToken(a.APIToken, a.APITokenFile)
	if err != nil {
		return nil, err
	}
	unguarded := misconfigured("other machines can reach %s, so the API needs a token there: give --api-token-file or %s, or use an address such as %s",
		c.API, client.TokenVariable, client.DefaultAddress)
	if token == "" && !api.IsLoopback(c.API) {
		return nil, unguarded
	}
	secure, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	listener, err := listenForClients(c.API)
	if err != nil {
		return nil, err
	}
	switch n.apiAddress = listener.Addr().String(); {
	case api.IsLoopback(n.apiAddress):
	case token == "": // The machine's localhost is not what it should be.
		return nil, errors.Join(unguarded, listener.Close())
	case secure == nil:
		c.Log.Warn("the API's token and rows cross the network in the clear: give --api-cert and --api-key, or put a proxy with TLS in front", "api", n.apiAddress)
	}
	if listener = api.Limit(listener); secure != nil {
		listener, n.apiAddress = tls.NewListener(listener, secure), "https://"+n.apiAddress
	}
	access := api.Access{Token: token}
	if token == "" {
		access.PassFile = filepath.Join(inFull(c.storeDir()), client.PassFile)
		if access.Pass, err = writePass(access.PassFile); err != nil {
			c.Log.Warn("backups and invitations of nodes will be refused", "error", err)
		}
	}
	return api.Serve(listener, access), nil
}

// writePass writes over the last start's, which works on a full disk too.
func writePass(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	pass := rand.Text()
	_, err = file.WriteString(pass)
	if err = errors.Join(err, file.Truncate(int64(len(pass))), file.Close()); err != nil {
		return "", err
	}
	return pass, nil
}

func listenForClients(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the API address %s is already in use: stop what is using it, or choose another with --api", address)
	case err != nil:
		return nil, fmt.Errorf("cannot serve the API at %s (%w): choose another address with --api", address, errors.Unwrap(err))
	}
	return listener, nil
}

// tlsConfig returns nil for a node with no certificate. A renewed one is picked up without a restart.
func (c Config) tlsConfig() (*tls.Config, error) {
	certFile, keyFile := c.Access.APICert, c.Access.APIKey
	if certFile == "" && keyFile == "" {
		return nil, nil
	} else if certFile == "" || keyFile == "" {
		return nil, misconfigured("TLS needs a certificate and its key: give both --api-cert and --api-key")
	}
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use the API's certificate (%w): give --api-cert and --api-key PEM files that belong together", err)
	}
	const rereadAfter = time.Second
	var mu sync.Mutex
	current, read := &first, time.Now()
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(read) > rereadAfter {
			// Halfway through a renewal the files do not match, and the old pair still serves.
			if next, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
				current = &next
			}
			read = time.Now()
		}
		return current, nil
	}}, nil
}
