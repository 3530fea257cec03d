//go:build linux

package brokers

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-stream/weir/internal/client"
)

// gated has every commit that adds to "plain" wait for advisory lock 1.
const gated = `
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON plain INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION gate()`

func TestPostgresGetsEachRowOnceThroughFaults(t *testing.T) {
	t.Parallel()
	p, n := newPostgres(t), newNode(t)
	sql := p.session()
	n.deploy(numbers+`CREATE TABLE plain (n BIGINT) WITH (connector = 'postgres', url = '%[1]s', batch_rows = 70);
		CREATE TABLE latest (digit BIGINT PRIMARY KEY, n BIGINT) WITH (connector = 'postgres', url = '%[1]s', batch_rows = 70);
		CREATE QUERY append WITH (shedding = 'off') AS INSERT INTO plain SELECT n FROM numbers;
		CREATE QUERY upsert WITH (shedding = 'off') AS INSERT INTO latest SELECT n %% 3, n FROM numbers`, p.url("admin"))
	n.post(0, 300)
	n.awaitReason("append", `there is no table "plain"; create it`)
	sql("CREATE TABLE plain (n int); CREATE TABLE latest (digit int PRIMARY KEY, n int);" + gated)
	arrived := func(total int) {
		t.Helper()
		eventually(t, "the rows have arrived", func() bool {
			return sql("SELECT (SELECT max(n) FROM plain), (SELECT max(n) FROM latest)") == fmt.Sprintf("%d|%[1]d", total-1)
		})
		if got := sql("SELECT count(*), count(DISTINCT n) FROM plain"); got != fmt.Sprintf("%d|%[1]d", total) {
			t.Fatalf("of %d rows, the count and the distinct count are %s", total, got)
		}
		if got := sql("SELECT n FROM latest ORDER BY digit"); got != fmt.Sprint(total-3, total-2, total-1) {
			t.Fatalf("after %d rows, the latest are %s", total, got)
		}
	}
	committing := func(from, to int) {
		t.Helper()
		sql("SELECT pg_advisory_lock(1)")
		n.post(from, to)
		eventually(t, "a commit is under way", func() bool {
			return sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted") == "1"
		})
	}
	arrived(300)

	// A commit takes effect after its node has died.
	committing(300, 600)
	n.Kill()
	sql("SELECT pg_advisory_unlock(1)")
	eventually(t, "it has", func() bool { return sql("SELECT count(*) > 300 FROM plain") == "t" })
	n.start()
	arrived(600)

	// The server crashes in a commit.
	committing(600, 900)
	p.stop(syscall.SIGQUIT)
	n.awaitReason("append", "its sink is waiting: table plain: PostgreSQL at "+p.address)
	p.start()
	sql = p.session()
	arrived(900)
	n.await("append", "is well again", func(q client.Query) bool { return q.Reason == "" })

	// The sink is replaced in a commit.
	committing(900, 1200)
	n.deploy("CREATE OR REPLACE TABLE plain (n BIGINT) WITH (connector = 'postgres', url = '%s', batch_rows = 9)", p.url("admin"))
	sql("SELECT pg_advisory_unlock(1)")
	arrived(1200)
}

func TestRunWritesToPostgres(t *testing.T) {
	t.Parallel()
	p := newPostgres(t)
	sql := p.session()
	sql(`CREATE SCHEMA "my schema"; CREATE TABLE "my schema"."a""; DROP TABLE small; --" (
			"the ""key""" text PRIMARY KEY, mixedcase bigint, f float8, ok boolean, at timestamptz, took interval, doc jsonb, _sic float8);
		CREATE TABLE small (n smallint CHECK (n <> 3), s text);
		CREATE USER limited PASSWORD '` + password + `'; REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT INSERT ON small TO limited`)

	const rows = `{"k":"'); --","n":1}` + "\n" + `{"k":"","n":null}` + "\n" + `{"k":"'); --","n":9223372036854775807}`
	startRun(t, rows, `CREATE TABLE t WITH (connector = 'postgres', url = '%s', tls_ca = '%s', table = 'my schema.a"; DROP TABLE small; --', key = 'the "key"');
		INSERT INTO t SELECT k AS "the ""key""", n AS mixedCase, 0.25 AS f, TRUE AS ok, TIMESTAMP '2026-01-05 10:00:00.123456' AS "at",
			INTERVAL '90' SECOND AS took, CAST('{"a":[1]}' AS JSON) AS doc FROM '-'`, p.url("admin"), p.cert.path).succeeds()
	const rest = `|0.25|t|2026-01-05 10:00:00.123456+00|00:01:30|{"a": [1]}|1`
	if got, want := sql(`SELECT * FROM "my schema"."a""; DROP TABLE small; --" ORDER BY 1`), "|"+rest+" '); --|9223372036854775807"+rest; got != want {
		t.Errorf("the table holds\n%s, not\n%s", got, want)
	}

	const input = `{"n":1,"s":"a"}` + "\n" + `{"n":70000,"s":"b"}` + "\n" + `{"n":3,"s":"c"}` + "\n" + `{"n":4,"s":"\u0000"}` + "\n" + `{"n":5,"s":"e"}`
	run := func(columns, url, options string) *running {
		return startRun(t, input, "CREATE TABLE small %s WITH ('connector' = 'jdbc', 'url' = '%s' %s); INSERT INTO small SELECT n, s FROM '-'", columns, url, options)
	}
	const both = "(n BIGINT, s VARCHAR)"
	admin := p.url("admin")
	run(both, admin, ", 'table-name' = 'absent'").fails(`there is no table "absent"`)
	run("(n BIGINT, name VARCHAR)", admin, "").fails(`table "public"."small" has no column "name"`)
	run("", admin, "").fails(`has no column "_sic"`, "declare the sink's columns")
	run(both, admin, ", key = 'n'").fails(`no primary key or unique index on ("n")`)
	run(both, p.url("limited"), "").fails(`limited may not create`, `CREATE TABLE IF NOT EXISTS "public"."weir_progress"`)
	run(both, strings.Replace(admin, "PASSWORD", "WRONG", 1), "").fails("password authentication failed")
	run(both, admin+"?sslmode=verify-full", "").fails("certificate")
	run(both, admin, "").fails(`result 2 cannot be written: PostgreSQL refuses column "n": value "70000" is out of range`, "on_error = 'skip'")
	sql("TRUNCATE small")
	skipping := run(both, admin, ", on_error = 'skip'")
	skipping.succeeds()
	wantParts(t, skipping.stderr.String(), "skipped result 2", "skipped result 3", "skipped result 4 (3 so far)")
	if got := sql("SELECT * FROM small ORDER BY n"); got != "1|a 5|e" {
		t.Errorf("the table holds %s", got)
	}
	sql("CREATE UNIQUE INDEX ON small (n)")
	run(both, admin, "").fails("duplicate key", "give the sink a PRIMARY KEY")
	run(both, "postgres://admin@"+p.address+"/postgres", "").fails("password authentication failed", "give one")
}
