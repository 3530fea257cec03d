package node

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weir-stream/weir/federation"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/machine"
	"github.com/weir-stream/weir/shedding"
	"github.com/weir-stream/weir/storage"
)

// Config describes a node. Each field is that of the `weir node` flag of the same
// name. One left at zero keeps what the data folder's last start had, or else its
// default. So a field is a pointer where zero is a value that one may want.
type Config struct {
	// Site is the site's name, by default the machine's. A data folder keeps its first.
	Site string `json:"site"`
	// Listen is the HOST:PORT for other nodes, and API that for clients. Port 0 takes any that is free.
	Listen string `json:"listen,omitempty"`
	API    string `json:"api,omitempty"`
	// Files is the folder in which file tables may read and write, by default the working directory.
	Files string `json:"files"`
	// Shedder is one of shedding.Policies, and Floor the share of an even split that every source keeps.
	Shedder string   `json:"shedder,omitempty"`
	Floor   *float64 `json:"floor,omitempty"`
	// Advertise lists, with commas between, more HOST[:PORT] at which other sites can reach the node.
	Advertise *string `json:"advertise,omitempty"`
	// Relay has the node carry the links of members that cannot reach each other.
	Relay *bool `json:"relay,omitempty"`
	// CPU is in cores, and Memory in bytes. They default to all of the machine's, and to three quarters.
	CPU    float64 `json:"cpu,omitempty"`
	Memory int64   `json:"memory,omitempty"`
	// Backlog is the most bytes of output kept on disk for one other site that is cut off.
	Backlog   *int64    `json:"backlog,omitempty"`
	Scaling   Scaling   `json:"scaling,omitzero"`
	Placement Placement `json:"placement,omitzero"`
	Access    Access    `json:"access,omitzero"`

	// Data is the data folder, by default weir-data. It does not remember the fields from here on.
	Data string `json:"-"`
	// Join is a token from `weir invite`. One that the node has used already is ignored.
	Join string `json:"-"`
	// ManagedBy is the one site that may deploy here. It is kept in the catalog, for all of the site's nodes. "none" ends it.
	ManagedBy string `json:"-"`
	// Log may be nil, for no log.
	Log *slog.Logger `json:"-"`
	// Limit, if set, is told the CPU and memory that the node ends up with, so
	// that a program that owns its process can size the Go runtime to them.
	Limit func(cores float64, memory int64) `json:"-"`
}

const (
	defaultData    = "weir-data"
	defaultShedder = "fair"
	defaultBacklog = 1 << 30

	settingsKey     = "settings"
	settingsVersion = 1
)

// settings is a Config as the data folder holds it.
type settings struct {
	Version int `json:"version"`
	Config
}

func (c Config) dataDir() string { return cmp.Or(c.Data, defaultData) }

// ErrConfig matches the errors of Start and Run for settings that are wrong in themselves
// or together, whatever the state of the machine, its files and the network.
var ErrConfig = errors.New("the node's settings are wrong")

type configError struct{ error }

func (e configError) Unwrap() []error { return []error{e.error, ErrConfig} }

func misconfigured(format string, args ...any) error { return configError{fmt.Errorf(format, args...)} }

// check refuses what is wrong before anything is created.
func (c Config) check() error {
	if err := cmp.Or(checkBudget(c.CPU, c.Memory), c.checkLoad(), c.Placement.check(), c.checkMembership(),
		checkAddress(c.API, "--api", client.DefaultAddress), checkAddress(c.Listen, "--listen", "0.0.0.0:7421"),
		checkKeyFile(c.Access.EncryptionKeyFile, c.dataDir())); err != nil {
		return configError{err}
	}
	return cmp.Or(checkFolder(c.Files, "--files"), checkFolder(remembered(c.Access.Secrets, ""), "--secrets"))
}

func checkBudget(cores float64, memory int64) error {
	if !(cores >= 0) || math.IsInf(cores, 1) || memory < 0 {
		return fmt.Errorf("a budget cannot be %g cores and %d bytes: give amounts above 0, or 0 for the default", cores, memory)
	}
	return nil
}

// checkLoad checks what the node does with more than it can take or send.
func (c Config) checkLoad() error {
	switch {
	case c.Floor != nil && !(*c.Floor >= 0 && *c.Floor <= 1):
		return errors.New("--floor must be from 0 to 1")
	case c.Backlog != nil && *c.Backlog < 0:
		return errors.New("--backlog must be at least 0")
	}
	_, err := shedding.NewPolicy(cmp.Or(c.Shedder, defaultShedder))
	return err
}

func (c Config) checkMembership() error {
	if c.Site != "" {
		if err := federation.CheckSiteName(c.Site); err != nil {
			return fmt.Errorf("--site: %w", err)
		}
	}
	if c.ManagedBy != "" {
		if err := federation.CheckSiteName(c.ManagedBy); err != nil {
			return fmt.Errorf("--managed-by: %w", err)
		}
		if c.ManagedBy == c.Site && c.ManagedBy != none {
			return fmt.Errorf("the site %s cannot manage itself: give --managed-by the name of another", c.Site)
		}
	}
	if c.Advertise != nil {
		if err := federation.CheckAdvertise(*c.Advertise); err != nil {
			return err
		}
	}
	if c.Join != "" {
		token, err := federation.InspectToken(c.Join)
		if err != nil {
			return err
		}
		if site := token.Site; site != "" && c.Site != "" && c.Site != site {
			return fmt.Errorf("the token adds a node to the site %s, and not to %s: leave out --site or, to start a new site, get a token from `weir invite` without --node",
				site, c.Site)
		}
	}
	return nil
}

// token returns what Join is for, which is nothing without one.
func (c Config) token() federation.TokenInfo {
	info, _ := federation.InspectToken(c.Join) // check refuses one that cannot be read.
	return info
}

func checkAddress(address, flag, example string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if address != "" && err != nil {
		return fmt.Errorf("%q is not an address: give %s as HOST:PORT, such as %s", address, flag, example)
	}
	return nil
}

func checkFolder(path, flag string) error {
	if info, err := os.Stat(path); path != "" && (err != nil || !info.IsDir()) {
		return fmt.Errorf("%s is not a folder: give %s one that exists", path, flag)
	}
	return nil
}

// inFull makes a path that was given mean the same at the next start, wherever that is.
func inFull(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}

// withStored fills in what was left out from the last start.
func (c Config) withStored(store *storage.Store) (Config, error) {
	c.Scaling.KubernetesAccount = inFull(c.Scaling.KubernetesAccount)
	data, found, err := store.Local(settingsKey)
	if err != nil || !found {
		c.Access = c.Access.or(Access{})
		return c, err
	}
	var last settings
	if err := json.Unmarshal(data, &last); err != nil || last.Version > settingsVersion {
		return c, fmt.Errorf("the settings in %s were written by a newer weir: upgrade this one", c.dataDir())
	}
	if c.Site != "" && c.Site != last.Site {
		return c, fmt.Errorf("%s belongs to the site %s: leave out --site, or give %s a folder of its own with --data", c.dataDir(), last.Site, c.Site)
	}
	c.Site, c.Access = last.Site, c.Access.or(last.Access)
	c.Listen, c.API, c.Files = cmp.Or(c.Listen, last.Listen), cmp.Or(c.API, last.API), cmp.Or(c.Files, last.Files)
	c.Shedder, c.Floor = cmp.Or(c.Shedder, last.Shedder), cmp.Or(c.Floor, last.Floor)
	c.CPU, c.Memory = cmp.Or(c.CPU, last.CPU), cmp.Or(c.Memory, last.Memory)
	c.Placement = c.Placement.or(last.Placement)
	c.Advertise, c.Relay = cmp.Or(c.Advertise, last.Advertise), cmp.Or(c.Relay, last.Relay)
	c.Backlog, c.Scaling = cmp.Or(c.Backlog, last.Backlog), c.Scaling.or(last.Scaling)
	return c, nil
}

func (c Config) store(store *storage.Store) error {
	data, err := json.Marshal(settings{Version: settingsVersion, Config: c})
	if err != nil {
		return err
	}
	return store.SetLocal(settingsKey, data)
}

func (c Config) withDefaults() Config {
	c.API = cmp.Or(c.API, client.DefaultAddress)
	c.Shedder = cmp.Or(c.Shedder, defaultShedder)
	c.Floor = cmp.Or(c.Floor, new(float64(shedding.DefaultFloor)))
	c.CPU, c.Memory = cmp.Or(c.CPU, machine.Cores()), cmp.Or(c.Memory, defaultMemory())
	c.Advertise, c.Relay = cmp.Or(c.Advertise, new("")), cmp.Or(c.Relay, new(false))
	c.Backlog = cmp.Or(c.Backlog, new(int64(defaultBacklog)))
	if absolute, err := filepath.Abs(c.Files); err == nil {
		c.Files = absolute
	}
	return c
}

func defaultMemory() int64 { return machine.Memory() / 4 * 3 }

// siteOfHost makes a site's name from the machine's.
func siteOfHost() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	if host = regexp.MustCompile(`[^a-z0-9_-]`).ReplaceAllString(host, "-"); federation.CheckSiteName(host) != nil {
		return "site"
	}
	return host
}
