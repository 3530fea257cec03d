// Package sql parses weir's SQL into syntax trees.
//
// It checks syntax only. Every place is a byte offset into the text that was
// given to Parse. Input past the limits below is refused, so that no text can
// exhaust the stack or take more than linear time. Trees are never changed after
// parsing, and may be read by several goroutines.
package sql

import (
	"fmt"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/plan"
)

// The limits of one statement.
const (
	maxStatementBytes = 256 << 10
	// MaxDepth bounds the nesting of expressions, subqueries, joins and types.
	MaxDepth = 100
	// maxNameLength is in characters, for tables, views, functions and queries.
	maxNameLength = 64
)

// Error is a fault at one place in the text.
type Error struct {
	At      int
	Message string
	Cause   error
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Cause }

// Errorf returns an *Error with no cause.
func Errorf(at int, format string, args ...any) error {
	return &Error{At: at, Message: fmt.Sprintf(format, args...)}
}

// Name is an identifier. The zero value is no name.
type Name struct {
	Text   string
	Quoted bool
	At     int
}

// Matches reports whether n refers to name: in any letter case unless quoted.
func (n Name) Matches(name string) bool {
	return n.Text == name || !n.Quoted && strings.EqualFold(n.Text, name)
}

// Statement is one parsed statement.
type Statement struct {
	Kind                           plan.StatementKind
	Name                           Name
	Replace, IfExists, IfNotExists bool
	Text, Canonical                string
	Options                        []Option

	// Columns, Key and Watermark belong to a table.
	Columns   []batch.Column
	Key       []string
	Watermark *Watermark

	// Module belongs to a function.
	Module Module

	Query *Query
	// Sink is the table of INSERT INTO.
	Sink Name
	// Names is the column list of a view or of INSERT INTO.
	Names []Name
}

// Option is one entry of a WITH list. Key is in lower case.
type Option struct {
	Key, Value  string
	At, ValueAt int
}

// Watermark is a WATERMARK clause.
type Watermark struct {
	Column Name
	Delay  batch.Duration
}

// Query is a Select or else the UNION ALL of Branches, which may be just one.
type Query struct {
	At       int
	With     []Definition
	Select   *Select
	Branches []*Query
	OrderBy  []Order
	Offset   int64
	// Limit is -1 if there is none.
	Limit   int64
	LimitAt int
}

// Definition is one entry of WITH name AS (query).
type Definition struct {
	Name    Name
	Columns []Name
	Query   *Query
}

// Select is one SELECT, up to its ORDER BY.
type Select struct {
	At                     int
	Distinct               bool
	Items                  []Item
	From                   *From
	Where, Having, Qualify *Expr
	GroupBy                []*Expr
	// GroupAll is GROUP BY ALL.
	GroupAll bool
	Windows  []NamedOver
}

// Item is one entry of a select list.
type Item struct {
	Expr  *Expr
	Alias Name
}

// Order is one key of ORDER BY.
type Order struct {
	Expr                   *Expr
	Descending, NullsFirst bool
}

// FromKind says what an entry of FROM is.
type FromKind uint8

// The kinds of entry in FROM, and the fields that each uses.
const (
	FromTable   FromKind = iota // Site, Name
	FromFile                    // Name
	FromQuery                   // Query
	FromWindow                  // Left, Window, Partition
	FromUnnest                  // Array
	FromJoin                    // Left, Right, Join, On, Using
	FromProcess                 // Name, Left, Partition, Order
)

// JoinKind says which side of a join keeps its unmatched rows.
type JoinKind uint8

// The kinds of join. A comma and CROSS JOIN are inner joins with no condition.
const (
	InnerJoin JoinKind = iota
	LeftJoin
	RightJoin
)

// From is a table, or something that stands for one.
type From struct {
	Kind       FromKind
	At         int
	Site, Name Name
	Alias      Name
	Columns    []Name
	// Snapshot is FOR SYSTEM_TIME AS OF.
	Snapshot    bool
	Query       *Query
	Left, Right *From
	// Window is the call as GROUP BY spells it: the time, then the lengths.
	Window    *Expr
	Partition []*Expr
	Order     []Order
	Array     *Expr
	Join      JoinKind
	On        *Expr
	Using     []Name
}

// ExprKind says what an expression is.
type ExprKind uint8

// The kinds of expression, and the fields that each uses.
const (
	Reference ExprKind = iota // Path: a column, perhaps with a table before it and fields after
	Star                      // Path: nothing, or a table
	Literal                   // Type, Value
	Call                      // Func, Args, Distinct, Filter, Over; operators are calls too
	Cast                      // Args[0], Type, Try, Date
	Field                     // Args[0], Path[0]
)

// Expr is a scalar expression.
type Expr struct {
	Kind ExprKind
	At   int
	// Text is the expression as it was written.
	Text  string
	Path  []Name
	Type  batch.Column
	Value batch.Value
	// Func is in lower case. COUNT(*) has no Args.
	Func          string
	Args          []*Expr
	Distinct, Try bool
	Filter        *Expr
	Over          *Over
	// Date says that a cast to TIMESTAMP gives the start of the day.
	Date bool

	height int
}

// Over is an OVER clause. Its frame ends at the current row.
type Over struct {
	// Base names an entry of the WINDOW clause, which then stands for the rest.
	Base      Name
	Partition []*Expr
	Order     []Order
	// Range says that the frame takes in peers, and that Preceding is a Duration.
	Range bool
	// Preceding is -1 for no limit.
	Preceding int64
}

// NamedOver is one entry of a WINDOW clause.
type NamedOver struct {
	Name Name
	Over *Over
}
