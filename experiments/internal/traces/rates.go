package traces

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// RatesCredit says where the series of Rates come from.
const RatesCredit = "Arrival rates of the 1998 World Cup site (Arlitt and Jin) and NASA's web server, both from the Internet Traffic Archive; " +
	"of Twitter's sample stream (Archive Team); of Wikipedia (Wikimedia); and six series of the Numenta Anomaly Benchmark."

// Rate is a series of arrival rates, in any unit, at even steps.
type Rate struct {
	Name    string
	Step    time.Duration
	Samples []float64
}

// mostSamples bounds a series, whatever its timestamps say.
const mostSamples = 1 << 24

// Rates reads the ten series of arrival rates. A missing sample repeats the one before it.
func Rates(dir string) ([]Rate, error) {
	const nab = 5 * time.Minute
	var rates []Rate
	for _, f := range []struct {
		name, path string
		step       time.Duration
		read       func(io.Reader, time.Duration) ([]float64, error)
	}{
		{"World Cup", "worldcup98/invocation_count.csv.gz", time.Minute, readDated},
		{"NASA", "nasa-http/workload.txt.gz", time.Second, readCounts},
		{"Twitter", "twitter-stream/workload.txt.gz", time.Second, readCounts},
		{"Wikipedia", "wikipedia/1-2016_1-2016_hourly_summary_no_clean.csv", time.Hour, readWikipedia},
		{"taxis", "nab/nyc_taxi.csv", 30 * time.Minute, readDated},
		{"load balancer", "nab/elb_request_count_8c0756.csv", nab, readDated},
		{"AAPL", "nab/Twitter_volume_AAPL.csv", nab, readDated},
		{"AMZN", "nab/Twitter_volume_AMZN.csv", nab, readDated},
		{"FB", "nab/Twitter_volume_FB.csv", nab, readDated},
		{"GOOG", "nab/Twitter_volume_GOOG.csv", nab, readDated},
	} {
		path := filepath.Join(dir, "rates", f.path)
		samples, err := readSeries(path, f.step, f.read)
		if err != nil {
			return nil, fmt.Errorf("cannot read the rates in %s (%w): docs/evaluation.md lists what --traces must hold", path, err)
		}
		rates = append(rates, Rate{f.name, f.step, samples})
	}
	return rates, nil
}

func readSeries(path string, step time.Duration, read func(io.Reader, time.Duration) ([]float64, error)) ([]float64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var r io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if r, err = gzip.NewReader(file); err != nil {
			return nil, err
		}
	}
	samples, err := read(r, step)
	if err == nil && (len(samples) < 2 || slices.Max(samples[len(samples)/2:]) == 0) {
		err = errors.New("its second half has no arrivals")
	}
	return samples, err
}

func parseCount(word string) (float64, error) {
	count, err := strconv.ParseFloat(word, 64)
	if err != nil || !(count >= 0 && count < 1e18) {
		return 0, fmt.Errorf("%q is not a count", word)
	}
	return count, nil
}

func readCounts(r io.Reader, _ time.Duration) (samples []float64, err error) {
	words := bufio.NewScanner(r)
	for words.Split(bufio.ScanWords); words.Scan() && len(samples) < mostSamples; {
		count, err := parseCount(words.Text())
		if err != nil {
			return nil, fmt.Errorf("sample %d: %w", len(samples)+1, err)
		}
		samples = append(samples, count)
	}
	return samples, words.Err()
}

// reading is a count at a time in Unix seconds.
type reading struct{ at, count float64 }

func readDated(r io.Reader, step time.Duration) ([]float64, error) {
	return readTable(r, step, func(line string) (reading, error) {
		date, value, _ := strings.Cut(line, ",")
		at, err1 := time.Parse(time.DateTime, date)
		count, err2 := parseCount(value)
		return reading{float64(at.Unix()), count}, cmp.Or(err1, err2)
	})
}

func readWikipedia(r io.Reader, step time.Duration) ([]float64, error) {
	const requests = 9
	return readTable(r, step, func(line string) (reading, error) {
		fields := strings.Fields(line)
		if len(fields) <= requests {
			return reading{}, errors.New("there is no sum_req")
		}
		at, err1 := parseCount(fields[0])
		count, err2 := parseCount(fields[requests])
		return reading{at, count}, cmp.Or(err1, err2)
	})
}

// readTable reads the lines after a header, in any order.
func readTable(r io.Reader, step time.Duration, parse func(string) (reading, error)) (samples []float64, err error) {
	var readings []reading
	lines := bufio.NewScanner(r)
	for lines.Scan(); lines.Scan(); {
		next, err := parse(strings.TrimSpace(lines.Text()))
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", len(readings)+2, err)
		}
		readings = append(readings, next)
	}
	slices.SortStableFunc(readings, func(a, b reading) int { return cmp.Compare(a.at, b.at) })
	for _, next := range readings {
		place := math.Round((next.at - readings[0].at) / step.Seconds())
		if place >= mostSamples {
			return nil, fmt.Errorf("it spans more than %d samples", mostSamples)
		}
		for len(samples) < int(place) {
			samples = append(samples, samples[len(samples)-1])
		}
		samples = append(samples[:int(place)], next.count)
	}
	return samples, lines.Err()
}

// GeneratedRates returns three made-up series of four days: a daily wave, the same with noise, and bursts.
func GeneratedRates(seed uint64) []Rate {
	const day = 24 * 60
	random := rand.New(rand.NewPCG(seed, 0))
	rates := []Rate{{Name: "daily wave"}, {Name: "noisy wave"}, {Name: "bursts"}}
	var noise, burst float64
	for minute := range 4 * day {
		wave := 1 + 0.7*math.Sin(2*math.Pi*float64(minute)/day)
		noise = 0.8*noise + 0.15*random.NormFloat64()
		if burst *= 0.95; random.IntN(240) == 0 {
			burst += 3 * random.ExpFloat64()
		}
		for i, sample := range []float64{wave, wave * math.Exp(noise), 1 + burst} {
			rates[i].Step, rates[i].Samples = time.Minute, append(rates[i].Samples, sample)
		}
	}
	return rates
}
