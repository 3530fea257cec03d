package query

import (
	"errors"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query/internal/planner"
	"github.com/weir-stream/weir/query/internal/sql"
)

// Statement is one statement, as Parse returns it.
type Statement struct {
	// Kind says what it does.
	Kind plan.StatementKind
	// Name is spelled as it was written, and is empty for a bare SELECT or INSERT.
	// Names match in any letter case.
	Name string
	// Replace, IfExists and IfNotExists say that it has OR REPLACE, IF EXISTS or IF NOT EXISTS.
	Replace, IfExists, IfNotExists bool
	// Text is the statement's source, which can be parsed alone.
	Text string
	// Canonical is equal for statements that differ only in spacing, comments,
	// the letter case of keywords, OR REPLACE and IF NOT EXISTS.
	Canonical string
	// Table is what a CREATE TABLE declares, and otherwise nil.
	Table *plan.Table
	// Options are those of a CREATE VIEW. Plan reads those of a query, and Function those of a function.
	Options []plan.Option

	syntax *sql.Statement
	// source is all that was parsed, since places count from its start.
	source string
}

// Parse reads statements with semicolons between them. It checks their syntax, and looks up no name.
func Parse(text string) ([]Statement, error) {
	parsed, err := sql.Parse(text)
	if err != nil {
		return nil, locate(text, 0, err)
	}
	statements := make([]Statement, len(parsed))
	for i, s := range parsed {
		statements[i] = Statement{
			Kind: s.Kind, Name: s.Name.Text,
			Replace: s.Replace, IfExists: s.IfExists, IfNotExists: s.IfNotExists,
			Text: s.Text, Canonical: s.Canonical, syntax: s, source: text,
		}
		if s.Kind == plan.CreateTable {
			statements[i].Table = table(s)
		}
		if s.Kind == plan.CreateView {
			statements[i].Options = table(s).Options
		}
	}
	return statements, nil
}

func table(s *sql.Statement) *plan.Table {
	t := &plan.Table{Name: s.Name.Text, Columns: s.Columns, Key: s.Key}
	if s.Watermark != nil {
		t.Watermark = &plan.Watermark{Column: s.Watermark.Column.Text, Delay: s.Watermark.Delay}
	}
	for _, o := range s.Options {
		t.Options = append(t.Options, plan.Option{Key: o.Key, Value: o.Value})
	}
	return t
}

// Plan plans a query. A view is only checked, so its plan has columns and cannot be run.
// Any other statement gives an error.
func (s *Statement) Plan(c plan.Catalog) (*plan.Query, error) {
	if s.syntax == nil || s.syntax.Query == nil {
		return nil, s.Blame(errors.New("this statement is not a query"))
	}
	q, err := planner.Plan(s.syntax, c)
	if err != nil {
		return nil, locate(s.source, s.syntax.Name.At, err)
	}
	return q, nil
}

// Explain describes each fragment, and the home, of a query that Plan returned. Each
// has one operator a line, with its inputs indented below it, and no newline at its end.
func Explain(q *plan.Query) (fragments []string, home string) { return planner.Explain(q) }

// Blame returns err as an *Error that points at the option named by a
// *plan.OptionError, or else at the statement's name. A nil error, and one that
// has a place already, stay as they are.
func (s *Statement) Blame(err error) error {
	if _, placed := errors.AsType[*Error](err); placed || err == nil || s.syntax == nil {
		return err
	}
	at := s.syntax.Name.At
	if blamed, ok := errors.AsType[*plan.OptionError](err); ok {
		for _, o := range s.syntax.Options {
			if o.Key == blamed.Key {
				at = o.At
			}
		}
	}
	return locate(s.source, at, err)
}
