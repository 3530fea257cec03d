package cmd

import (
	"flag"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/format"
)

// durationFlag takes the lengths of time that SQL's options take, such as 7d.
type durationFlag struct{ *cli.DurationFlag }

func (f durationFlag) Apply(set *flag.FlagSet) error {
	if err := f.DurationFlag.Apply(set); err != nil {
		return err
	}
	applied := set.Lookup(f.Name)
	applied.Value = durationValue{applied.Value}
	return nil
}

type durationValue struct{ flag.Value }

func (v durationValue) Set(text string) error {
	d, err := format.ParseDuration(text)
	if err != nil {
		return err
	}
	return v.Value.Set(d.String())
}
