// Package cluster runs a federation of real `weir node` processes on loopback,
// for the demo, the experiments and the tests. Close leaves no process and no
// file behind. It is not safe for concurrent use.
package cluster

import (
	"context"
	"os"
	"path/filepath"
	"sync"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/wan"
)

// anyPort has the system pick a free port.
const anyPort = "127.0.0.1:0"

// Cluster is the nodes of a set of sites.
type Cluster struct {
	Nodes []*Node
	// Env is added to the environment of the nodes that start from now on.
	Env []string
	// Credentials are those of the clients of the nodes that start from now on.
	Credentials client.Credentials
	// Under is a command, such as nsenter, that becomes the first node of each site that is added from now on.
	Under  []string
	binary string
	dir    string
}

// New returns a cluster with no site, whose nodes will run binary.
func New(binary string) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "weir-")
	return &Cluster{binary: binary, dir: dir}, err
}

// OfThisProgram is New for nodes that run the program that calls it.
func OfThisProgram() (*Cluster, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return New(binary)
}

// Add starts a site with the given flags. It joins the sites that are there already.
func (c *Cluster) Add(ctx context.Context, site string, flags ...string) (*Node, error) {
	n := &Node{Site: site, Files: filepath.Join(c.dir, site, "files"), Data: filepath.Join(c.dir, site, "data"), cluster: c}
	n.under = c.Under
	if err := os.MkdirAll(n.Files, 0o700); err != nil {
		return nil, err
	}
	flags = append([]string{"--site", site, "--listen", anyPort, "--api", anyPort, "--files", n.Files}, flags...)
	if len(c.Nodes) > 0 {
		token, err := c.Nodes[0].Invite(ctx, 1)
		if err != nil {
			return nil, err
		}
		flags = append(flags, "--join", token)
	}
	c.Nodes = append(c.Nodes, n)
	return n, n.Start(ctx, flags...)
}

// AddOn is Add for a site on a machine of a network. Its client takes none of the network's links.
func (c *Cluster) AddOn(ctx context.Context, m *wan.Machine, site string, flags ...string) (*Node, error) {
	c.Under = m.Enter
	defer func() { c.Under = nil }()
	n, err := c.Add(ctx, site, append([]string{"--listen", m.Address + ":7421"}, flags...)...)
	if err != nil {
		return n, err
	}
	n.API, err = m.Forward(n.API)
	n.Client = client.New(n.API)
	return n, err
}

// AddNode starts another node, with folders of its own, in the site of sibling.
func (c *Cluster) AddNode(ctx context.Context, sibling *Node, flags ...string) (*Node, error) {
	token, err := sibling.InviteNode(ctx, 1)
	if err != nil {
		return nil, err
	}
	n, err := c.Unstarted(sibling.Site)
	if err != nil {
		return nil, err
	}
	return n, n.Start(ctx, append([]string{"--listen", anyPort, "--api", anyPort, "--files", n.Files, "--join", token}, flags...)...)
}

// Unstarted returns a node whose folders are yet to be filled: Files is empty, and Data absent.
func (c *Cluster) Unstarted(site string) (*Node, error) {
	dir, err := os.MkdirTemp(c.dir, site+".")
	if err != nil {
		return nil, err
	}
	n := &Node{Site: site, Files: filepath.Join(dir, "files"), Data: filepath.Join(dir, "data"), cluster: c}
	c.Nodes = append(c.Nodes, n)
	return n, os.Mkdir(n.Files, 0o700)
}

// Close stops all nodes and removes their folders.
func (c *Cluster) Close() error {
	var stopping sync.WaitGroup
	for _, n := range c.Nodes {
		stopping.Go(n.Stop)
	}
	stopping.Wait()
	return os.RemoveAll(c.dir)
}
