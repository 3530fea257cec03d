//go:build unix

package provider

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"syscall"
)

// ownGroup keeps Ctrl-C from a process, so that this one can stop it in its turn.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// runShell runs line in a process group that a guard leads. The guard kills the
// group unless it is told of success, and so also when this process dies: no
// command goes on starting a machine after its site has given up on it.
func runShell(ctx context.Context, line string, env []string, stderr io.Writer) error {
	guard := exec.Command("/bin/sh", "-c", "read -r _ || kill -s KILL 0")
	guard.SysProcAttr = ownGroup()
	verdict, err := guard.StdinPipe()
	if err != nil {
		return err
	}
	if err := guard.Start(); err != nil {
		return err
	}
	defer func() {
		_ = verdict.Close()
		_ = guard.Wait() // It may have killed itself.
	}()

	command := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	command.Env, command.Stderr, command.WaitDelay = env, stderr, outputPatience
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	_, _ = io.WriteString(verdict, "\n") // A guard that is gone kills nothing either.
	return nil
}
