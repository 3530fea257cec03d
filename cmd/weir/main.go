// Weir runs stream SQL across autonomous sites, and sheds load fairly among their queries.
package main

import (
	"os"

	"github.com/weir-stream/weir/cmd"
)

func main() { os.Exit(cmd.Main(os.Args)) }
