package cmd

import (
	"errors"
	"fmt"
	"os"
	"runtime/pprof"

	"github.com/urfave/cli/v2"
)

// profiled runs an action under the CPU profiler, if --cpu-profile asks for that.
func profiled(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) (err error) {
		if !c.IsSet("cpu-profile") {
			return action(c)
		}
		file, err := os.Create(c.String("cpu-profile"))
		if err != nil {
			return fmt.Errorf("cannot write the profile (%w): give --cpu-profile another path", err)
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
		return action(c)
	}
}
