// Package traces reads the public data sets that experiments replay, from the
// folder that the user names. It also makes stand-ins for when there is none.
package traces

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Steps is the length of a host's trace: a day, at one reading every five minutes.
const Steps = 288

// Credit says where the readings of Hosts come from.
const Credit = "CPU from the PlanetLab CoMon traces of 3 March 2011 (Park and Pai; extracted by Beloglazov and Buyya). " +
	"They hold no memory, so each host has that of one machine in Bitbrains' trace GWA-T-12, from the Grid Workloads Archive."

const (
	planetLabDay = "planetlab/20110303"
	// A slice has one virtual machine on a host, so its files are all of different hosts.
	planetLabSlice = "_uw_oneswarm"
	bitbrains      = "bitbrains/rnd-2013-8-60vms.tar.gz"
)

// Host is one machine's readings.
type Host struct {
	Name string
	// Busy is its CPU use in percent, and FreeMB its free memory.
	Busy, FreeMB []float64
}

// Hosts picks n PlanetLab hosts. Their traces hold CPU only, so each gets the
// memory of one Bitbrains machine.
func Hosts(dir string, n int, seed uint64) ([]Host, error) {
	day := filepath.Join(dir, planetLabDay)
	entries, _ := os.ReadDir(day) // Too few hosts, below, is the clearer error.
	var hosts []Host
	for _, entry := range entries {
		if name, inSlice := strings.CutSuffix(entry.Name(), planetLabSlice); inSlice {
			hosts = append(hosts, Host{Name: name})
		}
	}
	if len(hosts) < n {
		return nil, fmt.Errorf("%s does not hold the PlanetLab traces: give --traces the folder that has %s, or leave it out to use generated data", day, planetLabDay)
	}
	memories, err := readMemories(filepath.Join(dir, bitbrains))
	if err != nil {
		return nil, fmt.Errorf("cannot read the Bitbrains traces (%w): put them in the folder, or leave out --traces to use generated data", err)
	}
	if len(memories) < n {
		return nil, fmt.Errorf("%s holds %d machines, and %d are needed", bitbrains, len(memories), n)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	random.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	hosts = hosts[:n]
	for i, machine := range random.Perm(len(memories))[:n] {
		hosts[i].FreeMB = memories[machine]
		if hosts[i].Busy, err = readBusy(filepath.Join(day, hosts[i].Name+planetLabSlice)); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

func readBusy(path string) ([]float64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var busy []float64
	for i, word := range strings.Fields(string(text)) {
		percent, err := strconv.ParseFloat(word, 64)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %q is not a number", path, i+1, word)
		}
		busy = append(busy, percent)
	}
	if len(busy) < Steps {
		return nil, fmt.Errorf("%s has %d readings, and %d are needed", path, len(busy), Steps)
	}
	return busy[:Steps], nil
}

func readMemories(path string) ([][]float64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	var memories [][]float64
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return memories, nil
		} else if err != nil {
			return nil, err
		}
		if strings.HasSuffix(header.Name, ".csv") {
			free, err := readFreeMB(archive)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", header.Name, err)
			}
			memories = append(memories, free)
		}
	}
}

func readFreeMB(r io.Reader) ([]float64, error) {
	const provisionedKB, usedKB = 5, 6
	var free []float64
	lines := bufio.NewScanner(r)
	for lines.Scan(); len(free) < Steps; {
		var fields []string
		if lines.Scan() {
			fields = strings.Split(lines.Text(), ";\t")
		}
		if len(fields) <= usedKB {
			return nil, fmt.Errorf("line %d has no memory reading", len(free)+2)
		}
		provisioned, err1 := strconv.ParseFloat(fields[provisionedKB], 64)
		used, err2 := strconv.ParseFloat(fields[usedKB], 64)
		if err := errors.Join(err1, err2); err != nil {
			return nil, fmt.Errorf("line %d: %w", len(free)+2, err)
		}
		free = append(free, math.Round(max(0, provisioned-used)/1024))
	}
	return free, nil
}

// GeneratedHosts returns n made-up hosts whose readings wander at random.
func GeneratedHosts(n int, seed uint64) []Host {
	random := rand.New(rand.NewPCG(seed, 0))
	wander := func(most, step float64) []float64 {
		readings := []float64{math.Round(random.Float64() * most)}
		for len(readings) < Steps {
			readings = append(readings, math.Round(min(max(readings[len(readings)-1]+random.NormFloat64()*step, 0), most)))
		}
		return readings
	}
	hosts := make([]Host, n)
	for i := range hosts {
		hosts[i] = Host{Name: fmt.Sprintf("host%02d", i), Busy: wander(100, 10), FreeMB: wander(8000, 200)}
	}
	return hosts
}
