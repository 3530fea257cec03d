//go:build !unix

package provider

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return nil }

// runShell can kill only the shell here, and not what it started.
func runShell(ctx context.Context, line string, env []string, stderr io.Writer) error {
	command := exec.CommandContext(ctx, "powershell", "-NoProfile", "-NonInteractive", "-Command", line)
	command.Env, command.Stderr, command.WaitDelay = env, stderr, outputPatience
	if err := command.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}
