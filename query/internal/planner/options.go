package planner

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/size"
	"github.com/weir-stream/weir/internal/suggest"
	"github.com/weir-stream/weir/query/internal/sql"
)

const utc = "UTC"

// options adds those that only the planner needs.
type options struct {
	plan.Options
	zone        string
	stateTTL    batch.Duration
	replicas    int
	retention   plan.Retention
	parallelism int
	placement   plan.Placement
	// sheddingAt is the place of the shedding option, or 0.
	sheddingAt int
}

func readOptions(given []sql.Option, catalog plan.Catalog) (options, error) {
	o := options{
		Options: plan.Options{Weight: 1, MaxLag: 2 * batch.Second, Wait: 5 * batch.Second, Checkpoint: 5 * batch.Second},
		zone:    utc, stateTTL: batch.Day, replicas: 1, retention: plan.Retention{For: batch.Hour, Bytes: 64 << 20},
	}
	for _, option := range given {
		text, err := plan.Option{Key: option.Key, Value: option.Value}.Expand(catalog.Variable)
		if err != nil {
			return o, sql.Errorf(option.At, "%v", err)
		}
		switch text = strings.TrimSpace(text); option.Key {
		case "weight":
			o.Weight, err = number(text, 0.001, 1e6)
		case "min_sic":
			o.MinSIC, err = number(text, 0, 1)
		case "shedding":
			o.Exact, err = isOff(text)
			o.sheddingAt = option.At
		case "max_lag":
			o.MaxLag, err = duration(text, batch.Millisecond)
		case "wait":
			o.Wait, err = duration(text, 0)
			o.WaitSet = true
		case "state_ttl":
			o.stateTTL, err = duration(text, 0)
		case "time_zone":
			o.zone, err = zone(text)
		case "checkpoint":
			o.Checkpoint, err = duration(text, 10*batch.Millisecond)
		case "replicas":
			o.replicas, err = replicas(text)
		case "parallelism":
			o.parallelism, err = parallelism(text)
		case "placement", "run_at", "energy_weight", "move_after":
			err = setPlacement(&o.placement, option.Key, text)
		case "retention":
			o.retention.For, err = duration(text, batch.Second)
		case "retention_size":
			o.retention.Bytes, err = retentionSize(text)
		default:
			return o, unknownOption("query", option,
				"weight", "min_sic", "shedding", "max_lag", "wait", "time_zone", "state_ttl", "checkpoint", "replicas", "retention", "retention_size", "parallelism",
				"placement", "run_at", "energy_weight", "move_after")
		}
		if err != nil && text != strings.TrimSpace(option.Value) {
			// The cause may quote the value, and the environment may hold secrets.
			return o, sql.Errorf(option.ValueAt, "option %s cannot take the value that %s has in the environment", option.Key, option.Value)
		}
		if err != nil {
			return o, sql.Errorf(option.ValueAt, "option %s: %v", option.Key, err)
		}
	}
	return o, nil
}

func unknownOption(of string, option sql.Option, known ...string) error {
	nearest, _ := suggest.Nearest(option.Key, known)
	return sql.Errorf(option.At, "unknown %s option %q: the nearest is %q, of %s", of, option.Key, nearest, strings.Join(known, ", "))
}

func replicas(text string) (int, error) {
	if text != "1" && text != "2" {
		return 0, errors.New("give 1 or 2")
	}
	return strconv.Atoi(text)
}

func parallelism(text string) (int, error) {
	const most = 32
	if n, err := strconv.Atoi(text); err == nil && n >= 1 && n <= most {
		return n, nil
	}
	if strings.EqualFold(text, "auto") {
		return 0, nil
	}
	return 0, fmt.Errorf("give 'auto', or a whole number from 1 to %d", most)
}

func retentionSize(text string) (int64, error) {
	if bytes, err := size.Parse(text); err == nil && bytes >= 1<<10 {
		return bytes, nil
	}
	return 0, errors.New("give a size of at least 1KB, such as '64MB'")
}

func number(text string, least, most float64) (float64, error) {
	if x, err := strconv.ParseFloat(text, 64); err == nil && x >= least && x <= most {
		return x, nil
	}
	return 0, fmt.Errorf("give a number from %g to %.0f", least, most)
}

func isOff(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "on", "true":
		return false, nil
	case "off", "false":
		return true, nil
	}
	return false, errors.New("give 'on' or 'off'")
}

func duration(text string, least batch.Duration) (batch.Duration, error) {
	const most = 3650 * batch.Day
	if text == "0" {
		text = "0s"
	}
	d, err := format.ParseInterval(text)
	if err == nil && (d < least || d > most) {
		err = fmt.Errorf("give a length of time from %v to %d days", least.Std(), most/batch.Day)
	}
	return d, err
}

func zone(name string) (string, error) {
	loaded, err := format.LoadZone(name)
	if err != nil {
		return "", err
	}
	return loaded.String(), nil
}
