package rollout

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/node/internal/connector"
	"github.com/weir-stream/weir/node/internal/site"
	"github.com/weir-stream/weir/query"
)

// script is a rollout's statements.
type script []query.Statement

// checkScript refuses what no site could apply, and what must not be stored or sent.
func checkScript(sql string) (script, error) {
	if len(sql) > mostSQLBytes {
		return nil, fmt.Errorf("a rollout holds at most %d MiB of SQL: split it", mostSQLBytes>>20)
	}
	statements, err := site.ParseForManager(sql)
	if err != nil {
		return nil, err
	}
	for _, s := range statements {
		switch {
		case s.Kind == plan.BareQuery:
			err = errors.New("a query in a rollout needs a name, so that a later one can replace it: put CREATE QUERY name AS before it")
		case s.Table != nil:
			err = connector.CheckSecrets(s.Table.Options)
		}
		if err != nil {
			return nil, s.Blame(err)
		}
	}
	return statements, nil
}

func (r rollout) script() script {
	statements, _ := query.Parse(r.SQL) // It has been checked.
	return statements
}

// subject is what a statement creates or drops. Tables and views share their names.
type subject struct {
	isQuery bool
	name    string
}

func subjectOf(s query.Statement) subject {
	return subject{s.Kind == plan.CreateQuery || s.Kind == plan.DropQuery, strings.ToLower(s.Name)}
}

func (s script) subjects() map[subject]int {
	counts := map[subject]int{}
	for _, statement := range s {
		counts[subjectOf(statement)]++
	}
	return counts
}

// mentions errs towards yes, since it does not tell a name from any other word.
func mentions(sql string, names map[subject]int) bool {
	sql = strings.ToLower(sql)
	inName := func(at int) bool {
		return at >= 0 && at < len(sql) && (sql[at] == '_' || sql[at] >= '0' && sql[at] <= '9' || sql[at] >= 'a' && sql[at] <= 'z')
	}
	for s := range names {
		if strings.ContainsAny(s.name, "\"`") { // It is spelled otherwise in quotes.
			return true
		}
		for at := 0; at < len(sql); at++ {
			found := strings.Index(sql[at:], s.name)
			if found < 0 {
				break
			}
			if at += found; !inName(at-1) && !inName(at+len(s.name)) {
				return true
			}
		}
	}
	return false
}

func sameStatement(a, b query.Statement) bool {
	return a.Canonical == b.Canonical && a.Replace == b.Replace && a.IfNotExists == b.IfNotExists
}

// inForce finds the same rollout in the list, unless a later one may have changed what it made.
func (l list) inForce(sites pattern, statements script) (rollout, bool) {
	subjects := statements.subjects()
	for _, r := range slices.Backward(l.rollouts) {
		if !r.Sites.overlaps(sites) {
			continue
		}
		theirs := r.script()
		if r.Sites == sites && slices.EqualFunc(theirs, statements, sameStatement) {
			return r, true
		}
		if slices.ContainsFunc(theirs, func(s query.Statement) bool { return subjects[subjectOf(s)] > 0 }) {
			break
		}
	}
	return rollout{}, false
}

// covers reports whether s leaves a site as older and then s would.
func (s script) covers(older script) bool {
	left := older.subjects()
	for _, statement := range s {
		about := subjectOf(statement)
		times := left[about]
		if delete(left, about); mentions(statement.Text, left) {
			return false
		}
		drops := statement.Kind == plan.DropTable || statement.Kind == plan.DropView || statement.Kind == plan.DropQuery
		if times == 0 || drops || statement.Replace {
			continue
		}
		if times > 1 || !slices.ContainsFunc(older, func(o query.Statement) bool { return sameStatement(o, statement) }) {
			return false
		}
	}
	return len(left) == 0
}

// superseded returns the rollouts that a site can skip: a later one to the same sites, which
// has proved itself, covers them, and none in between builds on them.
func (l list) superseded(proven func(i int) bool) (needless []rollout) {
	scripts := make([]script, len(l.rollouts))
	for i, r := range l.rollouts {
		scripts[i] = r.script()
	}
	for i, r := range slices.Backward(l.rollouts) {
		subjects := scripts[i].subjects()
		for j := i + 1; j < len(l.rollouts); j++ {
			later := l.rollouts[j]
			if scripts[j] == nil || !later.Sites.overlaps(r.Sites) {
				continue
			}
			if later.Sites == r.Sites && proven(j) && scripts[j].covers(scripts[i]) {
				needless, scripts[i] = append(needless, r), nil
				break
			}
			if mentions(later.SQL, subjects) {
				break
			}
		}
	}
	return needless
}
