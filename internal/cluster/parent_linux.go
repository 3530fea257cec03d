package cluster

import "syscall"

// tiedToParent keeps Ctrl-C for the parent, which stops its nodes in order, and
// has them killed if the parent is.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
