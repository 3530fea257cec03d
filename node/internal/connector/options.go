package connector

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/format/decode"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/internal/suggest"
)

// The limits on options.
const (
	highestRate  = 1_000_000_000
	mostStepRows = 1_000_000
)

// optionsOf lists the options of a connector.
func optionsOf(connector string) []string {
	const (
		reading = " share min_group_rows on_error block_rows"
		text    = " format header delimiter decimal encoding skip_rows null_value time_format time_zone"
	)
	names := "connector" + remoteOptionsOf(connector)
	switch connector {
	case fileConnector:
		names += reading + text + " path follow rate loop step_rows formula_guard"
	case stdinConnector:
		names += reading + text
	case httpConnector:
		names += reading + text + " retention retention_size"
	case stdoutConnector:
		names += " format header delimiter formula_guard"
	case generatorConnector:
		names += reading + " rate rows seed nexmark"
	}
	return strings.Fields(names)
}

// usualName returns our name for an option that other engines spell differently.
func usualName(key string) string {
	switch key {
	case "rows-per-second":
		return "rate"
	case "number-of-rows":
		return "rows"
	case "csv.field-delimiter", "delim", "sep":
		return "delimiter"
	case "csv.null-literal":
		return "null_value"
	case "csv.ignore-parse-errors", "json.ignore-parse-errors":
		return "on_error"
	case "json.timestamp-format.standard":
		return "time_format"
	}
	return usualRemoteName(key)
}

// options reads a WITH list, and keeps the first thing that is wrong with it.
type options struct {
	// list holds the options as written, with their values expanded.
	list []plan.Option
	veil veil
	err  error
}

func (o *options) find(name string) (plan.Option, bool) {
	i := slices.IndexFunc(o.list, func(option plan.Option) bool { return usualName(option.Key) == name })
	if i < 0 {
		return plan.Option{Key: name}, false
	}
	return o.list[i], true
}

func (o *options) has(name string) bool {
	_, found := o.find(name)
	return found
}

func (o *options) text(name string) string {
	option, _ := o.find(name)
	return option.Value
}

func (o *options) fail(name, message string, arguments ...any) {
	if o.err == nil {
		option, _ := o.find(usualName(name))
		o.err = &plan.OptionError{Key: option.Key, Message: o.veil.text(fmt.Sprintf(message, arguments...))}
	}
}

// refuse says what an option's value must be instead.
func (o *options) refuse(name, wanted string) {
	option, _ := o.find(name)
	o.fail(name, "%s must be %s, not %s", option.Key, wanted, format.Quote(option.Value))
}

func (o *options) flag(name string, usual bool) bool {
	if !o.has(name) {
		return usual
	}
	on, err := strconv.ParseBool(strings.ToLower(o.text(name)))
	if err != nil {
		o.refuse(name, "'true' or 'false'")
	}
	return on
}

// number returns 0 if the option is not set.
func (o *options) number(name string, least, most int64) int64 {
	if !o.has(name) {
		return 0
	}
	text := strings.ReplaceAll(o.text(name), "_", "")
	n, err := strconv.ParseInt(text, 10, 64)
	if f, notFloat := strconv.ParseFloat(text, 64); err != nil && notFloat == nil && f == float64(int64(f)) {
		n, err = int64(f), nil
	}
	if err != nil || n < least || n > most {
		o.refuse(name, fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return n
}

func readOptions(written []plan.Option, env Env) *options {
	o := &options{err: CheckSecrets(written)}
	for _, option := range written {
		if o.has(usualName(option.Key)) {
			o.fail(option.Key, "option %s is set twice", usualName(option.Key))
		}
		value, err := env.expand(option, &o.veil)
		if o.list = append(o.list, plan.Option{Key: option.Key, Value: value}); err != nil {
			o.fail(option.Key, "%v", err)
		}
	}
	return o
}

func (o *options) connector() string {
	known := []string{fileConnector, generatorConnector, httpConnector, kafkaConnector, mqttConnector, postgresConnector, stdinConnector, stdoutConnector}
	name := strings.ToLower(o.text("connector"))
	switch path := o.text("path"); name {
	case "", fileConnector, "filesystem":
		switch {
		case path == "-" || path == "/dev/stdin":
			o.list = slices.DeleteFunc(o.list, func(option plan.Option) bool { return option.Key == "path" })
			return stdinConnector
		case name == "" && o.has("nexmark"):
			return generatorConnector
		case name == "" && !o.has("path"):
			o.checkNames(fileConnector)
			o.fail("connector", "the table needs a path, or a connector: one of %s", strings.Join(known, ", "))
		}
		return fileConnector
	case "datagen":
		return generatorConnector
	case "print":
		return stdoutConnector
	case "upsert-kafka":
		return upsertKafkaConnector
	case "postgresql", "jdbc":
		return postgresConnector
	case httpConnector, "http-sink":
		if o.has("url") || name != httpConnector {
			return webhookConnector
		}
	}
	if !slices.Contains(known, name) {
		o.fail("connector", "unknown connector %s%s", format.Quote(name),
			cmp.Or(suggest.Hint(name, known), "; use one of "+strings.Join(known, ", ")))
	}
	return name
}

func (o *options) checkNames(connector string) {
	known := optionsOf(connector)
	others := slices.Concat(optionsOf(fileConnector), optionsOf(generatorConnector), optionsOf(httpConnector),
		optionsOf(kafkaConnector), optionsOf(mqttConnector), optionsOf(postgresConnector), optionsOf(webhookConnector))
	for _, option := range o.list {
		switch name := usualName(option.Key); {
		case slices.Contains(known, name) || (connector == generatorConnector && strings.HasPrefix(name, fieldPrefix)):
		case connector == webhookConnector && strings.HasPrefix(name, headerPrefix):
		case slices.Contains(others, name):
			o.fail(name, "option %s does not apply to the %s connector", option.Key, connector)
		default:
			ours := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return name == "connector" || strings.Contains(name, ".") })
			slices.Sort(ours)
			o.fail(name, "unknown option %s%s", format.Quote(name),
				cmp.Or(suggest.Hint(name, known), fmt.Sprintf("; the %s connector has %s", connector, strings.Join(ours, ", "))))
		}
	}
}

func (t *Table) configure(def plan.Table) error {
	o := readOptions(def.Options, t.env)
	t.veil = o.veil
	connector := o.connector()
	if o.checkNames(connector); o.err != nil {
		return o.err
	}
	t.rate = o.schedule()
	t.blockRows = int(cmp.Or(o.number("block_rows", 1, batch.MaxRows), batch.MaxRows))
	t.traits.Connector = connector
	t.configureText(o)
	switch connector {
	case fileConnector:
		t.configureFile(o)
	case generatorConnector:
		t.configureGenerator(o)
	case httpConnector:
		t.configureHTTP(o)
	case kafkaConnector, upsertKafkaConnector, mqttConnector, postgresConnector, webhookConnector:
		t.configureRemote(o, connector, def.Key)
	case stdinConnector:
		if t.traits.Once = true; t.env.Stdin == nil {
			o.fail("connector", "standard input can be read only by weir run")
		}
	case stdoutConnector:
		if t.traits.SinkOnly = true; t.env.Stdout == nil {
			o.fail("connector", "standard output can be written only by weir run; use weir tail to see a query's results")
		}
	}
	t.traits.Paced, t.traits.Share, t.traits.SkipFaults = t.rate.paced(), o.share(), o.skipFaults(t.live())
	t.traits.MinGroupRows = o.minGroupRows()
	return o.err
}

func (o *options) share() []string {
	sites := strings.FieldsFunc(strings.ToLower(o.text("share")), func(r rune) bool { return r == ',' || r == ' ' })
	if len(sites) > 1 && slices.Contains(sites, "all") {
		o.refuse("share", "either 'all' or a list of sites")
	}
	slices.Sort(sites)
	return slices.Compact(sites)
}

func (o *options) skipFaults(usual bool) bool {
	option, found := o.find("on_error")
	if !found || option.Key != "on_error" {
		return o.flag("on_error", usual)
	}
	skip := strings.EqualFold(option.Value, "skip")
	if !skip && !strings.EqualFold(option.Value, "fail") {
		o.refuse("on_error", "'skip' or 'fail'")
	}
	return skip
}

func (t *Table) configureFile(o *options) {
	t.path = strings.TrimPrefix(o.text("path"), "file://")
	t.follow, t.loop = o.flag("follow", false), o.flag("loop", false)
	t.stepRows = o.number("step_rows", 1, mostStepRows)
	switch _, err := t.env.locate(t.path); {
	case t.path == "":
		o.fail("path", "a file table needs a path, as in path = 'readings.csv'")
	case strings.Contains(t.path, "://"):
		o.fail("path", "path must name a local file, not a URL; download the file first")
	case err != nil:
		o.fail("path", "%v", err)
	case t.follow && t.rate.paced():
		o.fail("follow", "follow and rate cannot be used together: rate replays a file that no longer grows")
	case t.loop && !t.rate.paced():
		o.fail("loop", "loop needs a rate, in rows a second")
	case t.stepRows > 0 && !t.rate.paced():
		o.fail("step_rows", "step_rows needs a rate, in rows a second")
	}
}

func (t *Table) configureText(o *options) {
	spec := &t.spec
	switch name := strings.ToLower(o.text("format")); name {
	case "":
	case "json", "jsonl", "ndjson":
		spec.Format = decode.JSON
	case "csv":
		spec.Format = decode.CSV
	case "tsv":
		spec.Format, spec.Delimiter = decode.CSV, '\t'
	case "text", "raw":
		if spec.Format = decode.Text; len(spec.Columns) > 1 && !o.has("topic") {
			o.fail("format", "format %s gives one column, which holds the line, but %d are declared", name, len(spec.Columns))
		}
	default:
		o.refuse("format", "'json', 'csv' or 'text'")
	}
	if o.has("header") {
		if spec.Header = decode.NoHeader; o.flag("header", true) {
			spec.Header = decode.WithHeader
		}
	}
	spec.Delimiter = cmp.Or(o.delimiter(), spec.Delimiter)
	if mark := o.text("decimal"); mark == "." || mark == "," {
		spec.Decimal = mark[0]
	} else if o.has("decimal") {
		o.refuse("decimal", "'.' or ','")
	}
	if o.has("encoding") {
		var found bool
		if spec.Encoding, found = decode.FindEncoding(o.text("encoding")); !found {
			o.refuse("encoding", "a name such as 'utf-8', 'utf-16le', 'windows-1252' or 'shift_jis'")
		}
	}
	spec.SkipLines, spec.NullText = int(o.number("skip_rows", 0, 1_000_000)), o.text("null_value")
	spec.TimePattern, spec.Zone = o.timePattern(), o.zone()
	t.noFormulaGuard = !o.flag("formula_guard", true)
}

func (o *options) delimiter() byte {
	switch text := o.text("delimiter"); {
	case !o.has("delimiter"):
		return 0
	case text == `\t` || strings.EqualFold(text, "tab"):
		return '\t'
	case len(text) == 1 && !strings.ContainsAny(text, "\"\r\n\x00") && text[0] < 0x80:
		return text[0]
	}
	o.refuse("delimiter", `one ASCII character, such as ';' or '\t'`)
	return 0
}

func (o *options) timePattern() *format.TimePattern {
	text := o.text("time_format")
	// These name spellings that are read without being asked for.
	if slices.Contains([]string{"", "sql", "iso-8601", "iso8601", "rfc3339"}, strings.ToLower(text)) {
		return nil
	}
	pattern, err := format.CompileTimePattern(text)
	if err != nil {
		o.fail("time_format", "time_format %s cannot be used: %v", format.Quote(text), err)
	}
	return pattern
}

func (o *options) zone() *time.Location {
	name := o.text("time_zone")
	if name == "" || strings.EqualFold(name, "UTC") {
		return nil
	}
	if offset, err := time.Parse("-07:00", name); err == nil {
		_, seconds := offset.Zone()
		return time.FixedZone(name, seconds)
	}
	zone, err := format.LoadZone(name)
	if err != nil {
		o.refuse("time_zone", "a name such as 'Europe/Berlin', or an offset such as '+01:00'")
	}
	return zone
}
