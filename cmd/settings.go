package cmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"go.yaml.in/yaml/v3"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/suggest"
)

const (
	configFlagName = "config"
	variablePrefix = "WEIR_"
	maxConfigBytes = 1 << 20
)

func configFlag() cli.Flag {
	return &cli.StringFlag{Name: configFlagName, Usage: "take flags from a YAML `FILE`, with lines such as \"cpu: 0.5\"", DefaultText: "none"}
}

// setting is a flag's value from elsewhere than the command line.
type setting struct{ flag, value, origin string }

// configured gives an action the flags that the environment sets, and then those of --config.
func configured(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		applied, err := apply(c, takeEnvironment(c.Command.VisibleFlags()))
		if err == nil && c.String(configFlagName) != "" {
			var inFile []setting
			if inFile, err = readConfig(c.String(configFlagName), c.Command.VisibleFlags()); err == nil {
				inFile, err = apply(c, inFile)
			}
			applied = append(applied, inFile...)
		}
		if err == nil {
			err = action(c)
		}
		return withOrigins(err, applied)
	}
}

// takeEnvironment also removes the variables, which the node's workers must not inherit.
// It leaves the token to chosenToken.
func takeEnvironment(flags []cli.Flag) (settings []setting) {
	for _, flag := range flags {
		name := flag.Names()[0]
		variable := variablePrefix + variableStem(name)
		value := os.Getenv(variable)
		if value == "" || variable == joinVariable || name == "help" {
			continue
		}
		if _, address, isURL := strings.Cut(value, "://"); isURL && name == "api" {
			// So one value serves a node and its clients.
			value = address
		}
		settings = append(settings, setting{name, value, variable})
		_ = os.Unsetenv(variable) // The name is valid.
	}
	return settings
}

func variableStem(flag string) string { return strings.ToUpper(strings.ReplaceAll(flag, "-", "_")) }

// warnOfMisspeltVariables passes over names that are like no setting's, since scripts and providers have their own.
func warnOfMisspeltVariables(log *slog.Logger, flags []cli.Flag) {
	// The prefix is left out, or it would make short names seem alike.
	known := []string{strings.TrimPrefix(client.TokenVariable, variablePrefix), strings.TrimPrefix(caVariable, variablePrefix)}
	for _, flag := range flags {
		if name := flag.Names()[0]; name != "help" {
			known = append(known, variableStem(name))
		}
	}
	for _, entry := range os.Environ() {
		variable, value, _ := strings.Cut(entry, "=")
		stem, ours := strings.CutPrefix(variable, variablePrefix)
		if !ours || value == "" || slices.Contains(known, stem) {
			continue
		}
		if nearest, likely := suggest.Nearest(stem, known); likely {
			log.Warn("a variable is ignored, and may be misspelt", "variable", variable, "nearest", variablePrefix+nearest)
		}
	}
}

// apply sets the flags that have no value yet, and returns those.
func apply(c *cli.Context, settings []setting) (applied []setting, err error) {
	hasToken := c.IsSet("join") || c.IsSet("join-file") || os.Getenv(joinVariable) != ""
	for _, s := range settings {
		if c.IsSet(s.flag) || hasToken && (s.flag == "join" || s.flag == "join-file") {
			continue
		}
		flag := c.Command.Flags[slices.IndexFunc(c.Command.Flags, func(f cli.Flag) bool { return f.Names()[0] == s.flag })]
		if c.Set(s.flag, s.value) != nil {
			return applied, usagef("%s: %s cannot be %q: give %s", s.origin, s.flag, s.value, expectedBy(flag))
		}
		applied = append(applied, s)
		if checked, isChecked := flag.(cli.ActionableFlag); isChecked {
			if err := checked.RunAction(c); err != nil {
				return applied, err
			}
		}
	}
	return applied, nil
}

func expectedBy(flag cli.Flag) string {
	switch flag.(type) {
	case *cli.BoolFlag:
		return "true or false"
	case durationFlag:
		return "a time with its unit, as in 30s"
	default:
		return "a plain number"
	}
}

// withOrigins tells where the flags that an error names were set.
func withOrigins(err error, applied []setting) error {
	if err == nil {
		return nil
	}
	named := regexp.MustCompile(`--[a-z-]+`).FindAllString(err.Error(), -1)
	for _, s := range applied {
		if slices.Contains(named, "--"+s.flag) {
			err = fmt.Errorf("%w (--%s is set by %s)", err, s.flag, s.origin)
		}
	}
	return err
}

func readConfig(path string, flags []cli.Flag) ([]setting, error) {
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer func() { _ = file.Close() }()
		text, err = io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the configuration file %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	case len(text) > maxConfigBytes:
		return nil, usagef("%s is larger than the limit of %d MiB for a configuration file", path, maxConfigBytes>>20)
	}
	var names []string
	for _, flag := range flags {
		if name := flag.Names()[0]; name != configFlagName && name != "help" {
			names = append(names, name)
		}
	}
	return parseConfig(path, text, names)
}

func parseConfig(path string, text []byte, names []string) (settings []setting, err error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	switch err := decoder.Decode(&document); {
	case errors.Is(err, io.EOF), err == nil && document.Content[0].Tag == "!!null":
		return nil, nil
	case err != nil:
		return nil, usagef("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	case document.Content[0].Kind != yaml.MappingNode || !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF):
		return nil, usagef("%s must be one YAML document, with a line such as \"cpu: 0.5\" for each flag", path)
	}
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		key, value := pair[0], pair[1]
		s := setting{flag: strings.ReplaceAll(key.Value, "_", "-"), value: value.Value, origin: fmt.Sprintf("%s line %d", path, key.Line)}
		switch {
		case !slices.Contains(names, s.flag):
			return nil, usagef("%s: there is no setting %q%s (weir node --help lists them)", s.origin, key.Value, suggest.Hint(s.flag, names))
		case slices.ContainsFunc(settings, func(earlier setting) bool { return earlier.flag == s.flag }):
			return nil, usagef("%s: %s is set twice", s.origin, s.flag)
		case value.Kind != yaml.ScalarNode || value.Tag == "!!null":
			return nil, usagef("%s: %s takes one value, written as it would be after --%[2]s", s.origin, s.flag)
		}
		settings = append(settings, s)
	}
	return settings, nil
}
