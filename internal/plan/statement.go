package plan

// StatementKind says what a statement does. It is never stored or sent.
type StatementKind uint8

// The kinds of statement.
const (
	CreateTable StatementKind = iota
	CreateView
	CreateQuery
	CreateFunction
	// BareQuery is a SELECT or an INSERT that has no name.
	BareQuery
	DropTable
	DropView
	DropQuery
	DropFunction
)
