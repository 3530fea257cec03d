package site

import (
	"fmt"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/query"
)

// Explain plans scripts and describes their queries. It changes nothing.
func (s *Site) Explain(scripts []Script) ([]client.Explanation, error) {
	d := s.newDraft(true)
	if err := d.applyScripts(scripts); err != nil {
		return nil, err
	}
	explanations := []client.Explanation{}
	for _, change := range d.changes {
		if def := d.defined.get(queryKind, change.Name); change.Kind == string(queryKind) && def != nil && def.plan != nil {
			explanations = append(explanations, d.explain(def))
		}
	}
	return explanations, nil
}

// ExplainQuery describes a deployed query.
func (s *Site) ExplainQuery(name string) (client.Explanation, error) {
	s.mu.Lock()
	d := s.directory()
	s.mu.Unlock()
	def := d.defined.get(queryKind, name)
	switch {
	case def == nil:
		return client.Explanation{}, d.defined.notFound(queryKind, name)
	case def.broken != nil:
		return client.Explanation{}, def.broken
	}
	return d.explain(def), nil
}

func (d directory) explain(def *definition) client.Explanation {
	beside, home := query.Explain(def.plan)
	e := client.Explanation{Name: def.name}
	for i, column := range def.plan.Columns {
		e.Columns = append(e.Columns, client.Column{Name: column.Name, Type: column.Type.String()})
		if value := def.plan.MarginOf(i); value >= 0 {
			e.Columns[i].MarginOf = def.plan.Columns[value].Name
		}
	}
	for i, fragment := range def.plan.Fragments {
		e.Fragments = append(e.Fragments, client.Fragment{
			Name: fmt.Sprintf("fragment %d", i), Sites: d.sitesOf(&fragment.Scan), Plan: beside[i],
			Reason: "beside " + fragment.Scan.Table + ", so that only its output travels",
		})
	}
	why := "the query's home, where its sources meet"
	if def.plan.PerSource {
		why = "the query's home, once for each source, so that no site waits for another"
	}
	e.Fragments = append(e.Fragments, client.Fragment{Name: "merge", Sites: []string{d.self}, Reason: why, Plan: home})
	if def.plan.Unsampled != "" && def.live() {
		e.Notes = append(e.Notes, "shedding is off: "+def.plan.Unsampled)
	}
	e.Notes = append(e.Notes, codeNotes(def)...)
	return e
}
