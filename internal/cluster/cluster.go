// Package cluster runs a federation of real `weir node` processes on loopback,
// for the demo, the experiments and the tests. Close leaves no process and no
// file behind. It is not safe for concurrent use.
package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/client"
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
	// Under is a command, such as nsenter, that becomes each node that is added from now on.
	Under  []string
	binary string
	dir    string
}

// Node is one process of a site.
type Node struct {
	*client.Client
	Site string
	// API is the node's address. It changes with each start.
	API string
	// Files is the folder of its file tables, and Data its data folder.
	Files, Data string
	Process     *os.Process

	cluster *Cluster
	under   []string
	exited  chan struct{}
	log     lastLines
}

// New returns a cluster with no site, whose nodes will run binary.
func New(binary string) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "weir-")
	return &Cluster{binary: binary, dir: dir}, err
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

// Close stops all nodes and removes their folders.
func (c *Cluster) Close() error {
	var stopping sync.WaitGroup
	for _, n := range c.Nodes {
		stopping.Go(n.Stop)
	}
	stopping.Wait()
	return os.RemoveAll(c.dir)
}

var readyLine = regexp.MustCompile(`msg=ready .*api=(\S+)`)

// Start runs the node on its data folder, and waits until it is ready.
func (n *Node) Start(ctx context.Context, flags ...string) error {
	words := slices.Concat(n.under, []string{n.cluster.binary, "node", "--data", n.Data}, flags)
	command := exec.Command(words[0], words[1:]...)
	// The user's settings and token are meant for the user's own nodes.
	command.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "WEIR_") }), n.cluster.Env...)
	command.SysProcAttr = tiedToParent()
	stderr, err := command.StderrPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	ready, exited := make(chan string, 1), make(chan struct{})
	n.Process, n.exited = command.Process, exited
	go func() {
		defer close(exited)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			n.log.add(lines.Text())
			if match := readyLine.FindStringSubmatch(lines.Text()); match != nil {
				ready <- match[1]
			}
		}
		_, _ = io.Copy(io.Discard, stderr)
		_ = command.Wait() // The log says more than the status.
	}()
	select {
	case n.API = <-ready:
		n.Client = client.NewWith(n.API, n.cluster.Credentials)
		return nil
	case <-exited:
		return fmt.Errorf("the node of site %s did not start: %s", n.Site, n.Log())
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Stop asks the node to stop, kills it if it does not, and waits.
func (n *Node) Stop() {
	const patience = 10 * time.Second
	if n.Process == nil {
		return
	}
	if err := n.Process.Signal(os.Interrupt); err == nil || errors.Is(err, os.ErrProcessDone) {
		select {
		case <-n.exited:
		case <-time.After(patience):
		}
	}
	n.Kill()
}

// Kill ends the node at once, as a crash would, and waits.
func (n *Node) Kill() {
	_ = n.Process.Kill() // It may have ended already.
	<-n.exited
}

// Log returns the last lines that the node wrote.
func (n *Node) Log() string { return n.log.String() }

type lastLines struct {
	mu    sync.Mutex
	lines []string
}

func (l *lastLines) add(line string) {
	const kept = 200
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines[max(0, len(l.lines)+1-kept):], line)
}

func (l *lastLines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "\n")
}
