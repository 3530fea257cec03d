package provider

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// LocalName is the name of the provider whose workers end by themselves, whoever started them.
const LocalName = "local"

const (
	anyLoopbackPort = "127.0.0.1:0"
	// exitPatience is how long a process has to stop before it is killed.
	exitPatience = 5 * time.Second
)

// LocalConfig describes workers that are processes on this machine.
type LocalConfig struct {
	// Program is weir, Flags are added to those of `weir node`, and Env to its environment.
	Program    string
	Flags, Env []string
	// Dir holds the workers' data folders and nothing else. It is removed at the start and at Close.
	Dir string
	// Log takes the workers' logs too.
	Log *slog.Logger
}

type local struct {
	LocalConfig
	mu       sync.Mutex
	children map[string]*child
}

type child struct {
	process *os.Process
	// lifeline is its standard input, which the system closes if this process dies.
	lifeline io.Closer
	// ending is set before exited is closed.
	ending error
	exited chan struct{}
}

// NewLocal returns a provider of processes that end when this one does, however that comes about.
func NewLocal(config LocalConfig) Provider {
	l := &local{LocalConfig: config, children: map[string]*child{}}
	l.remove(l.Dir)
	return l
}

func (*local) Traits() Traits {
	return Traits{Name: LocalName, Boot: 2 * time.Second, Grace: 15 * time.Second}
}

func (l *local) Start(_ context.Context, w Worker, token string) error {
	dir := filepath.Join(l.Dir, w.Name)
	command := exec.Command(l.Program, slices.Concat(
		[]string{"node", "--data", dir, "--listen", anyLoopbackPort, "--api", anyLoopbackPort, "--until-stdin-closes"}, logFlags(l.Log), l.Flags)...)
	command.Env = slices.Concat(os.Environ(), l.Env, []string{JoinVariable + "=" + token})
	command.SysProcAttr = ownGroup()
	lifeline, err := command.StdinPipe()
	if err != nil {
		return err
	}
	stderr, err := command.StderrPipe()
	if err != nil {
		return errors.Join(err, lifeline.Close())
	}
	if err := command.Start(); err != nil {
		return err
	}
	c := &child{process: command.Process, lifeline: lifeline, exited: make(chan struct{})}
	l.mu.Lock()
	l.children[w.Name] = c
	l.mu.Unlock()
	go func() {
		defer close(c.exited)
		complaint := relay(stderr, l.Log.With("worker", w.Name))
		_ = command.Wait() // ProcessState says the same.
		c.ending = fmt.Errorf("its process ended (%v)%s", command.ProcessState, complaint)
		l.remove(dir)
	}()
	return nil
}

func (l *local) child(name string) *child {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.children[name]
}

// Stop leaves another node's process to end by itself, as it does once it is out of the site.
func (l *local) Stop(_ context.Context, w Worker) error {
	c := l.child(w.Name)
	if c == nil {
		return nil
	}
	_ = c.lifeline.Close() // It may have ended already.
	select {
	case <-c.exited:
	case <-time.After(exitPatience):
		_ = c.process.Kill()
		<-c.exited
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.children, w.Name)
	return nil
}

func (l *local) Ended(w Worker) error {
	c := l.child(w.Name)
	if c == nil {
		return errors.New("it ended with the node that started it")
	}
	select {
	case <-c.exited:
		return c.ending
	default:
		return nil
	}
}

func (l *local) Close() {
	l.mu.Lock()
	names := slices.Collect(maps.Keys(l.children))
	l.mu.Unlock()
	var stopping sync.WaitGroup
	for _, name := range names {
		stopping.Go(func() { _ = l.Stop(context.Background(), Worker{Name: name}) }) // It never fails.
	}
	stopping.Wait()
	l.remove(l.Dir)
}

func (l *local) remove(dir string) {
	if err := os.RemoveAll(dir); err != nil {
		l.Log.Warn("cannot remove a worker's data folder", "error", err)
	}
}
