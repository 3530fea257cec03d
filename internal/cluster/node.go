package cluster

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-stream/weir/internal/client"
)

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
	if n.Process == nil {
		return
	}
	_ = n.Process.Kill() // It may have ended already.
	<-n.exited
}

// Destroy kills the node, deletes its data folder, and takes it off its cluster's list.
func (n *Node) Destroy() error {
	n.Kill()
	n.cluster.Nodes = slices.DeleteFunc(slices.Clone(n.cluster.Nodes), func(other *Node) bool { return other == n })
	return os.RemoveAll(n.Data)
}

// Exited is closed once the node's latest process has ended, and its log is whole.
func (n *Node) Exited() <-chan struct{} { return n.exited }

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
