package cluster

import (
	"os"
	"path/filepath"
)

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
