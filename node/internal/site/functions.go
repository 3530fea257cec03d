package site

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/kernel"
	"github.com/weir-stream/weir/internal/plan"
	"github.com/weir-stream/weir/query"
)

const functionKind kind = "function"

func (d *draft) defineFunction(def *definition, s *query.Statement) error {
	if s.ModuleHash() == "" {
		return errors.New("a node reads no module from its own disk: use weir deploy, or POST the file to /v1/modules and write SHA256 'hash' after its path")
	}
	held, err := d.site.ownModule(s.ModuleHash())
	if err == nil {
		def.function, err = s.Function(held.Module)
	}
	return err
}

// functions returns a function's own, or those that a query calls.
func (d *definition) functions() []*plan.Function {
	if d.function != nil {
		return []*plan.Function{d.function}
	}
	return d.plan.Functions()
}

func (d definitions) function(name string) *plan.Function {
	if def := d.get(functionKind, name); def != nil {
		return def.function
	}
	return nil
}

func (p planned) Function(name string) *plan.Function { return p.Functions[name] }

func (p planned) AllFunctions() []*plan.Function { return slices.Collect(maps.Values(p.Functions)) }

func (r *resolver) AllFunctions() (all []*plan.Function) {
	for _, def := range r.draft.defined.list(functionKind) {
		all = append(all, def.functions()...)
	}
	return all
}

func (r *resolver) Function(name string) *plan.Function {
	f := r.draft.defined.function(name)
	if f != nil {
		if r.planned.Functions == nil {
			r.planned.Functions = map[string]*plan.Function{}
		}
		r.planned.Functions[name] = f
	}
	return f
}

// hasOldFunctions reports whether a query calls a function that has since changed.
func (d definitions) hasOldFunctions(def *definition) bool {
	for name, f := range def.planned.Functions {
		if !reflect.DeepEqual(f, d.function(name)) {
			return true
		}
	}
	return false
}

// codeIsRefused reports whether a query has code beside a table where a site has since ceased to allow it.
func (d directory) codeIsRefused(def *definition) bool {
	return def.plan != nil && slices.ContainsFunc(def.plan.Fragments, func(f plan.Fragment) bool {
		var schema plan.Schema
		d.restrictCode(&schema, d.find(f.Scan.Site, f.Scan.Table))
		return !f.Scan.File && slices.ContainsFunc(f.Functions(), schema.Bars)
	})
}

// restrictCode notes which users' code the other sites among some offers would not run.
func (d directory) restrictCode(schema *plan.Schema, offers []offer) {
	for _, o := range offers {
		// Beside a table with min_group_rows, code is refused with a reason, and no rows can leave for it.
		if o.site != d.self && o.MinGroupRows == 0 {
			schema.NoModules, schema.NoNatives = schema.NoModules || !o.Code, schema.NoNatives || o.Natives != d.natives
		}
	}
}

// nativesDigest is the same for programs that have the same scalar and aggregate functions built in.
func nativesDigest() string {
	natives := slices.DeleteFunc(query.Natives(), func(f *plan.Function) bool { return f.Kind == plan.OperatorFunction })
	if len(natives) == 0 {
		return ""
	}
	text, _ := json.Marshal(natives) // Plain fields always encode.
	return hashOf(text)[:16]
}

// warnOfOldFunctions notes queries that go on with a function which this deployment changed.
func (d *draft) warnOfOldFunctions() {
	var stale []string
	for _, def := range d.defined {
		if d.defined.hasOldFunctions(def) && !d.before.hasOldFunctions(def) {
			stale = append(stale, def.name)
		}
	}
	if slices.Sort(stale); len(stale) > 0 {
		d.warnings = append(d.warnings, fmt.Sprintf("a query keeps the functions that it began with, until CREATE OR REPLACE QUERY: %.200s", strings.Join(stale, ", ")))
	}
}

// codeNotes says why a query's functions do not run beside its tables.
func codeNotes(def *definition) (notes []string) {
	for _, key := range slices.Sorted(maps.Keys(def.planned.Tables)) {
		_, table, _ := strings.Cut(key, "/")
		for _, f := range def.plan.Home.Functions() {
			why := "has guest_code off"
			if f.Module == "" {
				why = "has other functions built in"
			}
			note := fmt.Sprintf("%s cannot run beside %s, since a site with that table %s", f.Name, table, why)
			if def.planned.Tables[key].Bars(f) && !f.Stateful() && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	return notes
}

// Functions lists those of CREATE FUNCTION, and then those that are built into this program.
func (s *Site) Functions() []client.Function {
	s.mu.Lock()
	defined := s.defined
	s.mu.Unlock()
	var all []*plan.Function
	for _, def := range defined.list(functionKind) {
		all = append(all, def.functions()...)
	}
	callers := map[[2]string][]string{}
	for _, def := range defined.list(queryKind) {
		for _, f := range def.functions() {
			if key := ([2]string{f.Name, f.Module}); !slices.Contains(callers[key], def.name) {
				callers[key] = append(callers[key], def.name)
			}
		}
	}
	list := []client.Function{}
	for _, f := range append(all, query.Natives()...) {
		listed := client.Function{Name: f.Name, Kind: string(f.Kind), Language: "native", Module: f.Module, Queries: callers[[2]string{f.Name, f.Module}]}
		if f.Module != "" {
			listed.Language = "wasm"
		}
		if listed.Takes, listed.Gives = typeNames(f.Args...), typeNames(f.Result); len(f.Stages) > 0 {
			listed.Takes, listed.Gives = fieldNames(f.Stages[0].In), fieldNames(f.Stages[len(f.Stages)-1].Out)
		}
		list = append(list, listed)
	}
	return list
}

func typeNames(types ...batch.Type) (names []string) {
	for _, t := range types {
		names = append(names, t.String())
	}
	return names
}

func fieldNames(fields []kernel.Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = strings.TrimSpace(f.Name + " " + f.Type)
	}
	return names
}
