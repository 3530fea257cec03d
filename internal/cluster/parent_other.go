//go:build !linux

package cluster

import "syscall"

// tiedToParent leaves nodes in the parent's process group, where Ctrl-C reaches them too.
func tiedToParent() *syscall.SysProcAttr { return nil }
