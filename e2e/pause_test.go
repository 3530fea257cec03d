//go:build unix

package e2e

import (
	"syscall"
	"testing"
)

func TestASilentSiteIsMissing(t *testing.T) {
	t.Parallel()
	_, _, c, ticks := tickingSites(t)
	if err := c.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer c.Kill()
	ticks.next("a result named c as missing", without("c"))
	if err := c.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	ticks.next("c was counted again", whole(300))
}
