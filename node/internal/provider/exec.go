package provider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	// maxStderr is how much of the end of a command's standard error is reported.
	maxStderr = 512
	// outputPatience is how long output is read after a command has ended, since what it left running may hold the pipe.
	outputPatience = 200 * time.Millisecond
)

type commands struct {
	start, stop string
	size        Size
}

// NewExec returns a provider that runs two shell commands. All that they need is
// in their environment. One that fails or is called off is killed with all that it started.
func NewExec(start, stop string, size Size) Provider { return commands{start, stop, size} }

func (commands) Traits() Traits {
	return Traits{Name: "exec", Boot: time.Minute, Grace: 30 * time.Second}
}

func (c commands) Start(ctx context.Context, w Worker, token string) error {
	return run(ctx, "--provider-start", c.start, token, nameVariable+"="+w.Name, JoinVariable+"="+token,
		cpuVariable+"="+strconv.FormatFloat(c.size.CPU, 'f', -1, 64), memoryVariable+"="+strconv.FormatInt(c.size.Memory, 10))
}

func (c commands) Stop(ctx context.Context, w Worker) error {
	return run(ctx, "--provider-stop", c.stop, "", nameVariable+"="+w.Name)
}

func (commands) Ended(Worker) error { return nil }

func (commands) Close() {}

func run(ctx context.Context, flag, line, token string, variables ...string) error {
	stderr := &tail{secret: token}
	err := runShell(ctx, line, append(os.Environ(), variables...), stderr)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("the %s command was killed, since it had not ended within --provider-timeout%s", flag, stderr)
	}
	return fmt.Errorf("the %s command failed (%w)%s", flag, err, stderr)
}

// tail keeps the end of what is written to it, without a secret.
type tail struct {
	secret, text string
}

func (t *tail) Write(p []byte) (int, error) {
	if t.text += string(p); t.secret != "" {
		t.text = strings.ReplaceAll(t.text, t.secret, "(token)")
	}
	// The start of a secret is kept until its end has come.
	t.text = t.text[max(0, len(t.text)-maxStderr-len(t.secret)):]
	return len(p), nil
}

// String returns the text as the end of a sentence.
func (t *tail) String() string {
	text := strings.TrimSpace(t.text[max(0, len(t.text)-maxStderr):])
	if text == "" {
		return ""
	}
	return ": " + strings.ToValidUTF8(text, "")
}
