//go:build unix

package provider

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestOrdersAreNeverShellText(t *testing.T) {
	const name = `a'; exit 0; "$(b)`
	err := NewExec(`printf '%s|' "$WEIR_WORKER" "$WEIR_CPU" "$WEIR_MEMORY" "$WEIR_JOIN" >&2; exit 1`, "", Size{0.25, 1 << 30}).
		Start(t.Context(), Worker{Name: name}, "secret")
	if err == nil || !strings.HasSuffix(err.Error(), ": "+name+"|0.25|1073741824|(token)|") {
		t.Fatal(err)
	}
}

func TestTailHidesASecretHoweverItIsCut(t *testing.T) {
	secret := strings.Repeat("s", 2*maxStderr)
	text := strings.Repeat("-", maxStderr) + secret + "-" + secret + "end"
	for size := 1; size < len(text); size += 37 {
		kept := &tail{secret: secret}
		for rest := text; rest != ""; rest = rest[min(size, len(rest)):] {
			_, _ = io.WriteString(kept, rest[:min(size, len(rest))])
		}
		if got := kept.String(); len(got) > maxStderr+2 || !strings.HasSuffix(got, "-(token)-(token)end") {
			t.Fatalf("in writes of %d: %s", size, got)
		}
	}
}

// A pipe shows the life of a command's child: reading it ends when that has.
func TestChildrenOutliveOnlyASuccess(t *testing.T) {
	for ending, want := range map[string]string{"exit 0": "lived\n", "exit 1": "", "wait": ""} {
		dir := t.TempDir()
		t.Setenv("DIR", dir)
		for _, name := range []string{"in", "out"} {
			if err := syscall.Mkfifo(filepath.Join(dir, name), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		in, err := os.OpenFile(filepath.Join(dir, "in"), os.O_RDWR, 0)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan error)
		go func() {
			returned <- NewExec(`exec 3<"$DIR/in" >"$DIR/out"; head -n 1 <&3 & `+ending, "", Size{}).Start(ctx, Worker{}, "token")
		}()
		out, err := os.Open(filepath.Join(dir, "out"))
		if err != nil {
			t.Fatal(err)
		}
		if ending == "wait" {
			cancel()
		}
		if err := <-returned; (err == nil) != (want != "") {
			t.Errorf("%s gives %v", ending, err)
		}
		_, _ = in.WriteString("lived\n")
		if got, _ := io.ReadAll(out); string(got) != want {
			t.Errorf("after %s, the child says %q", ending, got)
		}
		cancel()
		_, _ = in.Close(), out.Close()
	}
}
