// Apps is weir with the operators of the four example applications. Built for
// WebAssembly, it is a module that gives the same operators to any weir.
package main

import (
	"github.com/weir-stream/weir"
	_ "github.com/weir-stream/weir/examples/debs2014"
	_ "github.com/weir-stream/weir/examples/debs2015"
	"github.com/weir-stream/weir/examples/linearroad"
	_ "github.com/weir-stream/weir/examples/wordcount"
)

func main() {
	linearroad.Register()
	weir.Main()
}
