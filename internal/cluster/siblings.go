package cluster

import (
	"context"
	"os"
	"path/filepath"
	"slices"
)

// AddNode starts another node, with folders of its own, in the site of sibling.
func (c *Cluster) AddNode(ctx context.Context, sibling *Node, flags ...string) (*Node, error) {
	token, err := sibling.InviteNode(ctx, 1)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(c.dir, sibling.Site+".")
	if err != nil {
		return nil, err
	}
	n := &Node{Site: sibling.Site, Files: filepath.Join(dir, "files"), Data: filepath.Join(dir, "data"), cluster: c}
	if err := os.Mkdir(n.Files, 0o700); err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, n)
	return n, n.Start(ctx, append([]string{"--listen", anyPort, "--api", anyPort, "--files", n.Files, "--join", token}, flags...)...)
}

// Destroy kills the node, deletes its data folder, and takes it off its cluster's list.
func (n *Node) Destroy() error {
	n.Kill()
	n.cluster.Nodes = slices.DeleteFunc(slices.Clone(n.cluster.Nodes), func(other *Node) bool { return other == n })
	return os.RemoveAll(n.Data)
}

// Exited is closed once the node's latest process has ended, and its log is whole.
func (n *Node) Exited() <-chan struct{} { return n.exited }
