package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weir-stream/weir/internal/nexmark"
)

//go:embed RunSql.java
var flinkDriver []byte

// engine says how to run a workload.
type engine struct {
	name, version string
	// command returns the program and its arguments. It runs in the input's
	// directory, and writes its rows to files in out or, if piped, to standard output.
	command func(w workload, in, out string) []string
	piped   bool
	// node, if set, is the weir binary on a node of which workloads are deployed instead.
	node string
	// warmsUp asks for the slope between half the input and all of it.
	warmsUp bool
}

// findEngines leaves out a peer that is not installed, and says how to get it.
func findEngines(ctx context.Context, opts options, scratch string, out io.Writer) (engines []engine, _ error) {
	const install = "micromamba create -c conda-forge -p DIR"
	for _, name := range opts.engines {
		var e engine
		var err error
		var remedy string
		switch name {
		case "weir":
			if e, err = findWeir(opts.weir); err != nil {
				return nil, fmt.Errorf("%w; run make build, or give -weir", err)
			}
		case "node":
			e.version = "weir node with checkpoints"
			if e.node, err = locate(opts.weir); err != nil {
				return nil, fmt.Errorf("%w; run make build, or give -weir", err)
			}
		case "before":
			if e, err = findWeir(opts.before); err != nil {
				return nil, fmt.Errorf("%w; give -before an earlier weir binary", err)
			}
		case "flink":
			e, err = findFlink(ctx, scratch)
			remedy = "Install JDK 17, run `" + install + " --no-deps apache-flink-libraries=2.2.0` and set FLINK_LIB=DIR/pyflink/lib."
		case "duckdb":
			e, err = findDuckDB(ctx)
			remedy = "Run `" + install + " duckdb-cli` and set DUCKDB=DIR/bin/duckdb, or put duckdb on PATH."
		default:
			return nil, fmt.Errorf("unknown engine %q; choose from weir, node, before, flink, duckdb", name)
		}
		if err != nil {
			fmt.Fprintf(out, "%s is left out: %v. %s\n", name, err, remedy)
			continue
		}
		e.name = name
		engines = append(engines, e)
	}
	if len(engines) == 0 {
		return nil, errors.New("there is no engine to run")
	}
	return engines, nil
}

func locate(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// declarations returns the CREATE TABLE statements of a stream engine.
func declarations(w workload, timeType string, options func(file string) string) (statements []string) {
	for _, table := range w.tables {
		columns, _ := nexmark.Columns(table)
		var parts []string
		for _, c := range columns {
			parts = append(parts, "`"+c.Name+"` "+strings.Replace(c.Type.String(), "TIMESTAMP", timeType, 1))
		}
		if w.windowed {
			parts = append(parts, "WATERMARK FOR `dateTime` AS `dateTime` - INTERVAL '4' SECOND")
		}
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s) WITH (%s)", table, strings.Join(parts, ", "), options(table+".jsonl")))
	}
	return statements
}

func quoted(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

func findWeir(binary string) (engine, error) {
	path, err := locate(binary)
	return engine{version: binary, piped: true, command: func(w workload, _, _ string) []string {
		return []string{path, "run", "--cpu", "1", "--format", "jsonl", "-e", weirScript(w, w.stream)}
	}}, err
}

// weirScript declares a workload's tables before some statements.
func weirScript(w workload, statements ...string) string {
	tables := declarations(w, "TIMESTAMP", func(file string) string { return "connector = 'file', path = " + quoted(file) })
	return strings.Join(append(tables, statements...), ";\n")
}

func findFlink(ctx context.Context, scratch string) (engine, error) {
	if os.Getenv("FLINK_LIB") == "" {
		return engine{}, errors.New("FLINK_LIB is not set")
	}
	lib, err := filepath.Abs(os.Getenv("FLINK_LIB"))
	if err != nil {
		return engine{}, err
	}
	jars, _ := filepath.Glob(filepath.Join(lib, "flink-dist-*.jar"))
	if len(jars) == 0 {
		return engine{}, fmt.Errorf("%s has no flink-dist jar", lib)
	}
	source := filepath.Join(scratch, "RunSql.java")
	if err := os.WriteFile(source, flinkDriver, 0o600); err != nil {
		return engine{}, err
	}
	classes := filepath.Join(lib, "*") + string(filepath.ListSeparator) + scratch
	if output, err := exec.CommandContext(ctx, "javac", "-proc:none", "-cp", classes, source).CombinedOutput(); err != nil {
		return engine{}, fmt.Errorf("javac: %w %s", err, output)
	}
	version := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(jars[0]), "flink-dist-"), ".jar")
	return engine{version: version, warmsUp: true, command: func(w workload, in, out string) []string {
		tables := declarations(w, "TIMESTAMP_LTZ(3)", func(file string) string {
			return "'connector' = 'filesystem', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601', 'path' = " +
				quoted(filepath.Join(in, file))
		})
		// The serial collector spends the least CPU, which is what is compared.
		java := []string{
			"java", "-XX:+UseSerialGC", "-XX:MaxRAMPercentage=50", "-Djava.io.tmpdir=" + scratch,
			"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED",
			"-cp", classes, "RunSql", out,
		}
		return append(append(java, tables...), w.stream)
	}}, nil
}

func findDuckDB(ctx context.Context) (engine, error) {
	path, err := locate(cmp.Or(os.Getenv("DUCKDB"), "duckdb"))
	if err != nil {
		return engine{}, err
	}
	banner, err := exec.CommandContext(ctx, path, "-version").Output()
	version, _, _ := strings.Cut(strings.TrimSpace(string(banner)), " ")
	return engine{version: version, command: func(w workload, _, out string) []string {
		script := "SET threads = 1; SET autoinstall_known_extensions = false; SET preserve_insertion_order = false;\n"
		for _, table := range w.tables {
			columns, _ := nexmark.Columns(table)
			var parts []string
			for _, c := range columns {
				parts = append(parts, fmt.Sprintf("'%s': '%s'", c.Name, c.Type))
			}
			script += fmt.Sprintf("CREATE VIEW %[1]s AS FROM read_json('%[1]s.jsonl', format = 'newline_delimited', columns = {%s});\n",
				table, strings.Join(parts, ", "))
		}
		script += fmt.Sprintf("COPY (%s) TO %s (FORMAT json);", cmp.Or(w.batch, w.stream), quoted(filepath.Join(out, "rows.jsonl")))
		return []string{path, "-init", os.DevNull, "-bail", "-c", script}
	}}, err
}
