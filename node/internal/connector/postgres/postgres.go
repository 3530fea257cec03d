// Package postgres writes a sink's rows to a table in PostgreSQL.
//
// A parcel is one transaction, which also raises its stream's count in a table
// of progress. One that finds the count there already changes nothing, so a row
// takes effect once and in order, with or without a key. Names are always quoted,
// and values are always parameters, in text that the server reads by the column's type.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/node/internal/connector/remote"
)

// begin has the server end the transaction of a node that has stopped, since its locks hold up the node that took over.
const begin = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '15s'"

// Config says what to write.
type Config struct {
	Server
	// Table and ProgressTable are "name" or "schema.name". With no ProgressTable, a parcel may take effect twice.
	Table, ProgressTable string
	// Key holds the columns by which a row replaces another.
	Key     []int
	Timeout time.Duration
}

type target struct {
	Config
	columns []batch.Column
	// values holds each row's in turn, and nulls which of them are NULL.
	values remote.List
	nulls  []bool
	row    [][]byte

	conn            *pgconn.PgConn
	insert, advance string
}

// New returns a target that is not connected.
func New(config Config, columns []batch.Column) remote.Target {
	return &target{Config: config, columns: columns, row: make([][]byte, len(columns))}
}

func (t *target) Add(b *batch.Batch, row int) int {
	for _, v := range b.Columns {
		null := remote.IsNull(v, row)
		if t.nulls = append(t.nulls, null); !null {
			t.values.Data = remote.AppendPlain(t.values.Data, v, row)
		}
		t.values.End()
	}
	return len(t.values.Data) + 8*len(t.nulls)
}

func (t *target) Clear() {
	t.values.Clear()
	t.nulls = t.nulls[:0]
}

func (t *target) rows() int { return len(t.nulls) / len(t.columns) }

// parameters are valid until the next call.
func (t *target) parameters(row int) [][]byte {
	for c := range t.row {
		if i := row*len(t.row) + c; t.nulls[i] {
			t.row[c] = nil
		} else {
			t.row[c] = t.values.At(i)
		}
	}
	return t.row
}

func (t *target) Connect(ctx context.Context, _ string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	if t.conn, err = t.connect(ctx); err == nil {
		err = t.prepare(ctx)
	}
	return t.explain(err)
}

func (t *target) Disconnect() {
	if t.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		_ = t.conn.Close(ctx) // The server undoes what was not committed.
		t.conn = nil
	}
}

func (t *target) Send(ctx context.Context, p remote.Parcel) error {
	err := t.transact(ctx, p, t.insertAll)
	if valueRefusal(err) != nil {
		if err = t.run(ctx, "ROLLBACK"); err == nil {
			var stop error
			err = t.transact(ctx, p, func(ctx context.Context) (err error) {
				stop, err = t.insertEach(ctx, p)
				return errors.Join(stop, err)
			})
			if stop != nil {
				return stop
			}
		}
	}
	return t.explain(err)
}

func (t *target) run(ctx context.Context, statements string) error {
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	return t.conn.Exec(ctx, statements).Close()
}

func (t *target) runWith(ctx context.Context, statement string, parameters [][]byte) (pgconn.CommandTag, error) {
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	return t.conn.ExecParams(ctx, statement, parameters, nil, nil, nil).Close()
}

func (t *target) transact(ctx context.Context, p remote.Parcel, insert func(context.Context) error) error {
	if err := t.run(ctx, begin); err != nil {
		return err
	}
	if t.advance != "" {
		// This waits for an earlier attempt that is still being committed.
		tag, err := t.runWith(ctx, t.advance, [][]byte{[]byte(p.Stream), strconv.AppendInt(nil, p.Last, 10)})
		if err != nil {
			return err
		}
		if tag.RowsAffected() == 0 {
			return t.run(ctx, "ROLLBACK")
		}
	}
	if err := insert(ctx); err != nil {
		return err
	}
	return t.run(ctx, "COMMIT")
}

// insertAll has a statement for each row, since one statement may not change a key twice.
// Its prepared statement has no name, and so works through a pooler.
func (t *target) insertAll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	if _, err := t.conn.Prepare(ctx, "", t.insert, nil); err != nil {
		return err
	}
	var all pgconn.Batch
	for row := range t.rows() {
		all.ExecPrepared("", t.parameters(row), nil, nil)
	}
	return t.conn.ExecBatch(ctx, &all).Close()
}

// insertEach finds the rows that the server refuses. stop is what p.Refuse returned.
func (t *target) insertEach(ctx context.Context, p remote.Parcel) (stop, err error) {
	next := "SET CONSTRAINTS ALL IMMEDIATE; SAVEPOINT weir"
	for row := range t.rows() {
		if err := t.run(ctx, next); err != nil {
			return nil, err
		}
		_, err := t.runWith(ctx, t.insert, t.parameters(row))
		next = "RELEASE weir; SAVEPOINT weir"
		if refusal := valueRefusal(err); refusal != nil {
			if stop := p.Refuse(row, 1, t.blame(refusal)); stop != nil {
				return stop, nil
			}
			err = t.run(ctx, "ROLLBACK TO weir")
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// valueRefusal returns the server's error if that is about a row's values.
func valueRefusal(err error) *pgconn.PgError {
	refusal, found := errors.AsType[*pgconn.PgError](err)
	if !found {
		return nil
	}
	switch classOf(refusal) {
	case "22", "23", "44", "54", "P0": // A value, a constraint, a view's check, a size, a trigger.
		return refusal
	}
	return nil
}

var parameterNumber = regexp.MustCompile(`parameter \$(\d+)`)

func (t *target) blame(refusal *pgconn.PgError) error {
	if match := parameterNumber.FindStringSubmatch(refusal.Where); match != nil {
		if n, _ := strconv.Atoi(match[1]); n >= 1 && n <= len(t.columns) {
			return fmt.Errorf("PostgreSQL refuses column %q: %s", t.columns[n-1].Name, describe(refusal))
		}
	}
	const duplicate = "23505"
	if refusal.Code == duplicate && len(t.Key) == 0 {
		return fmt.Errorf("PostgreSQL refuses it: %s; to replace rows, give the sink a PRIMARY KEY", describe(refusal))
	}
	return fmt.Errorf("PostgreSQL refuses it: %s", describe(refusal))
}
