package cmd

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/weir-stream/weir/internal/testenv"
)

// withSettings runs an action as weir node would run its own.
func withSettings(t *testing.T, config string, action cli.ActionFunc, flags ...string) error {
	t.Chdir(t.TempDir())
	testenv.Must(t, os.WriteFile(filepath.Join(".", "weir.yaml"), []byte(config), 0o600))
	t.Setenv("WEIR_CONFIG", "weir.yaml")
	app := newApp()
	app.Command("node").Action = configured(action)
	return app.Run(append([]string{"weir", "node"}, flags...))
}

func TestFlagsComeBeforeTheEnvironmentAndThatBeforeTheFile(t *testing.T) {
	t.Setenv("WEIR_SITE", "lima")
	t.Setenv("WEIR_CPU", "2")
	t.Setenv("WEIR_API", "https://localhost:1")
	var got string
	testenv.Must(t, withSettings(t, "\ufeffsite: pune\r\ncpu: 3\r\nmax_nodes: 4 # at most\r\nrelay: true\r\n", func(c *cli.Context) error {
		got = fmt.Sprintln(c.String("site"), c.Float64("cpu"), c.Int("max-nodes"), c.Bool("relay"), c.String("api"), c.IsSet("floor"), os.Getenv("WEIR_CPU") == "")
		return nil
	}, "--site", "oslo"))
	if want := "oslo 2 4 true localhost:1 false true\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAWrongSettingIsNamedWithItsPlace(t *testing.T) {
	for config, want := range map[string]string{
		"site: a\nmemroy: 1GB": `weir.yaml line 2: there is no setting "memroy"; did you mean`,
		"cpu: lots":            `weir.yaml line 1: cpu cannot be "lots": give a plain number`,
		"\nfloor: 7":           "from 0 to 1 (--floor is set by weir.yaml line 2)",
		"scaling: fast":        "(--scaling is set by weir.yaml line 1)",
		"site: Oslo":           "(--site is set by weir.yaml line 1)",
		"listen: here":         "(--listen is set by weir.yaml line 1)",
		"api: localhost:99999": "(--api is set by weir.yaml line 1)",
		"join: hello":          "(--join is set by weir.yaml line 1)",
		"provider: local":      "give --max-nodes",
		"site: a\nsite: b":     "line 2: site is set twice",
		"advertise: [a, b]":    "advertise takes one value",
		"site = oslo":          "must be one YAML document",
		"site: a\n---\ncpu: 1": "must be one YAML document",
		"site: 'a":             "weir.yaml: ",
	} {
		if err := withSettings(t, config, runNode); err == nil || !strings.Contains(err.Error(), want) || exitStatus(err) != exitUsage {
			t.Errorf("%q gave %v, want %q", config, err, want)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte("site: oslo\ncpu: &a 1\n? x\n: *a"))
	f.Add([]byte("---\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		settings, err := parseConfig("f", text, []string{"site", "cpu"})
		if len(settings) > 2 || err != nil && !strings.HasPrefix(err.Error(), "f") {
			t.Errorf("got %v and %v", settings, err)
		}
	})
}

func TestOnlyMisspeltVariablesAreWarnedOf(t *testing.T) {
	for _, stem := range strings.Fields(`MEMROY MAXNODES API_TOKN
		SITE JOIN API_TOKEN API_CA WORKER EXPERIMENT_LINEAR_ROAD TEST_BUILT PG_PASSWORD KAFKA_SECRET TOKEN KEY DB URL`) {
		t.Setenv("WEIR_"+stem, "hidden")
	}
	t.Setenv("WEIR_CPUS", "")
	var logged strings.Builder
	warnOfMisspeltVariables(slog.New(slog.NewTextHandler(&logged, nil)), nodeCommand().VisibleFlags())
	text := logged.String()
	for _, want := range []string{"WEIR_MEMROY nearest=WEIR_MEMORY", "WEIR_MAXNODES nearest=WEIR_MAX_NODES", "WEIR_API_TOKN nearest=WEIR_API_TOKEN"} {
		if !strings.Contains(text, want) {
			t.Errorf("the log lacks %s", want)
		}
	}
	if strings.Count(text, "\n") != 3 || strings.Contains(text, "hidden") {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestFlagsTakeTheLengthsOfTimeThatOptionsDo(t *testing.T) {
	for want, flags := range map[time.Duration][]string{48 * time.Hour: nil, 90 * time.Second: {"--provider-timeout", "1.5 minutes"}} {
		testenv.Must(t, withSettings(t, "provider-timeout: 2d", func(c *cli.Context) error {
			if got := c.Duration("provider-timeout"); got != want {
				t.Errorf("got %v, want %v", got, want)
			}
			return nil
		}, flags...))
	}
	if week, tooLong := lifeInSeconds("1w"), lifeInSeconds("367d"); week != 7*24*3600 || tooLong != 0 {
		t.Errorf("tokens would work for %d and %d seconds", week, tooLong)
	}
}
