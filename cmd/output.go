package cmd

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// printable escapes control codes, so that names and reasons from elsewhere cannot steer a terminal.
func printable(text string) string { return escapeControls(text, "") }

// printableLines is printable, but keeps the lines and tabs that place a caret.
func printableLines(text string) string { return escapeControls(text, "\n\t") }

func escapeControls(text, except string) string {
	var b strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(except, r) {
			quoted := strconv.QuoteRuneToASCII(r)
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func warn(message string) { fmt.Fprintln(os.Stderr, "warning:", printable(message)) }

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	if isTerminal(os.Stdout) {
		encoder.SetIndent("", "  ")
	}
	return encoder.Encode(value)
}

func printJSONLines[T any](values []T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	for _, value := range values {
		if err := encoder.Encode(value); err != nil {
			return err
		}
	}
	return nil
}

// printCSV prints rows of text under the first, through the writer that guards results against formulas.
func printCSV(rows [][]string) error {
	var columns []batch.Column
	for _, title := range rows[0] {
		columns = append(columns, batch.Column{Name: strings.ReplaceAll(strings.ToLower(title), " ", "_"), Type: batch.Text})
	}
	writer := format.NewWriter(os.Stdout, format.CSV, columns, format.WriterOptions{})
	for _, row := range rows[1:] {
		b := batch.New(batch.Types(columns))
		for i, cell := range row {
			b.Columns[i].Append(batch.Value{Text: cell, Null: cell == ""})
		}
		b.Rows = 1
		if err := writer.Write(b); err != nil {
			return err
		}
	}
	return writer.Flush()
}

func printTable(rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, printable(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Println(strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}
