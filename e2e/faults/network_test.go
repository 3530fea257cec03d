//go:build linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

// The tests run as the router, in a network namespace of their own. Sites have
// loopback addresses, since a node's API takes no other.
const (
	insideVariable = "WEIR_TEST_ROUTER"
	routeLoopback  = "echo 1 > /proc/sys/net/ipv4/conf/all/route_localnet"
	becomeRouter   = routeLoopback + " && echo 1 > /proc/sys/net/ipv4/ip_forward"
	probe          = becomeRouter + " && ip link add name near type veth peer name far && ip rule add to 127.1.0.1 blackhole && nsenter -V && ss -V"
)

// noNetwork says why the tests cannot have their namespaces, if they cannot.
var noNetwork error

func TestMain(m *testing.M) {
	testenv.AtOnce(16)
	if os.Getenv(insideVariable) != "" {
		noNetwork = shell(nil, becomeRouter)
		m.Run()
		return
	}
	ownNetwork := []string{"unshare", "--net"}
	if os.Geteuid() != 0 {
		ownNetwork = append(ownNetwork, "--map-root-user")
	}
	if noNetwork = shell(ownNetwork, probe); noNetwork == nil {
		unshare, err := exec.LookPath(ownNetwork[0])
		noNetwork = errors.Join(err, syscall.Exec(unshare, slices.Concat(ownNetwork, os.Args), append(os.Environ(), insideVariable+"=1")))
	}
	m.Run()
}

func shell(under []string, script string) error {
	words := slices.Concat(under, []string{"sh", "-c", script})
	if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return nil
}

// machine is a network namespace with one address, and a cable to the router.
type machine struct {
	address string
	// enter runs a command on it.
	enter []string
}

var machines atomic.Int32

func newMachine(t *testing.T) machine {
	t.Helper()
	// The namespace lasts until this process reads the end of its input.
	keeper := exec.Command("cat")
	keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	input, err := keeper.StdinPipe()
	testenv.Must(t, err)
	testenv.Must(t, keeper.Start())
	t.Cleanup(func() { testenv.Must(t, errors.Join(input.Close(), keeper.Wait())) })

	n, pid := machines.Add(1), strconv.Itoa(keeper.Process.Pid)
	subnet, cable := fmt.Sprintf("127.%d.%d.", 1+n/256, n%256), fmt.Sprint("cable", n)
	m, router := machine{subnet + "2", []string{"nsenter", "--target", pid, "--net"}}, subnet+"1"
	const plugIn = "ip address add %s/24 dev %s scope global && ip link set %[2]s up"
	testenv.Must(t, shell(nil, fmt.Sprintf("ip link add name %s type veth peer name eth0 netns %s && ", cable, pid)+fmt.Sprintf(plugIn, router, cable)))
	testenv.Must(t, shell(m.enter, routeLoopback+" && "+fmt.Sprintf(plugIn, m.address, "eth0")+" && ip route add default via "+router))
	return m
}

// severance is a way for the router to part two machines.
type severance string

const (
	// silently loses their packets, so that they must time out.
	silently severance = "blackhole"
	// byReset breaks their connections, and refuses new ones.
	byReset severance = "prohibit"
)

func (s severance) rules(verb string, a, b machine) error {
	return shell(nil, fmt.Sprintf("ip rule %[1]s from %[2]s to %[3]s %[4]s && ip rule %[1]s from %[3]s to %[2]s %[4]s", verb, a.address, b.address, s))
}

func (s severance) part(a, b machine) error {
	if err := s.rules("add", a, b); err != nil || s == silently {
		return err
	}
	const reset = "ss --tcp --kill dst "
	return errors.Join(shell(a.enter, reset+b.address), shell(b.enter, reset+a.address))
}

func (s severance) mend(a, b machine) error { return s.rules("delete", a, b) }
