package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir-stream/weir/internal/kernel"
	"github.com/weir-stream/weir/query/op"
)

// rowReader returns a function that reads the next of the results in rows.
func rowReader[Row any](rows *json.Decoder) func() (Row, error) {
	if leftToJSON(reflect.TypeFor[Row]()) {
		return func() (row Row, err error) {
			err = rows.Decode(&row)
			return row, err
		}
	}
	// An operator fills the struct, so that its rules cannot differ from an operator's.
	var filled Row
	definition := op.Stateless(func(row Row, _ *op.Collector[struct{}]) { filled = row }).(kernel.Definition)
	filler, unfit := definition.Open(0)
	call := kernel.Call{Rows: []int32{0}}
	return func() (none Row, err error) {
		if unfit != nil {
			return none, unfit
		}
		var values map[string]json.RawMessage
		if err := rows.Decode(&values); err != nil {
			return none, err
		}
		if call.In, err = columnsOf(call.In[:0], definition.Describe()[0].In, values); err != nil {
			return none, err
		}
		if err := filler.Run(&call); err != nil {
			return none, err
		}
		return filled, nil
	}
}

func leftToJSON(t reflect.Type) bool {
	return t.Kind() != reflect.Struct || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("json") != "" })
}

// columnsOf appends a column of one value for each field. Only weir's own columns, such as _missing, may be absent.
func columnsOf(to []kernel.Column, fields []kernel.Field, values map[string]json.RawMessage) ([]kernel.Column, error) {
	for _, field := range fields {
		value, found := values[field.Name]
		if !found {
			names := slices.Sorted(maps.Keys(values))
			if i := slices.IndexFunc(names, func(name string) bool { return kernel.SameName(name, field.Name) }); i >= 0 {
				value = values[names[i]]
			} else if !strings.HasPrefix(field.Name, "_") {
				return nil, fmt.Errorf("the results have no column %q; there are %s", field.Name, strings.Join(names, ", "))
			}
		}
		column, err := columnOf(field.Type, value)
		if err != nil {
			return nil, fmt.Errorf("the column %q holds %.64s, which is no %s: change the field's type", field.Name, value, field.Type)
		}
		to = append(to, column)
	}
	return to, nil
}

func columnOf(sqlType string, value json.RawMessage) (c kernel.Column, err error) {
	if len(value) == 0 || string(value) == "null" {
		return kernel.Column{Nulls: []bool{true}}, nil
	}
	c = kernel.Column{Ints: []int64{0}, Floats: []float64{0}, Texts: []string{""}}
	switch sqlType {
	case "BIGINT":
		err = json.Unmarshal(value, &c.Ints[0])
	case "DOUBLE":
		err = json.Unmarshal(value, &c.Floats[0])
	case "INTERVAL":
		err = json.Unmarshal(value, &c.Floats[0])
		c.Ints[0] = int64(math.Round(c.Floats[0] * 1e6))
	case "TIMESTAMP":
		var t time.Time
		err = json.Unmarshal(value, &t)
		c.Ints[0] = t.UnixMicro()
	case "BOOLEAN":
		var yes bool
		if err = json.Unmarshal(value, &yes); yes {
			c.Ints[0] = 1
		}
	default:
		if json.Unmarshal(value, &c.Texts[0]) != nil {
			c.Texts[0] = string(value)
		}
	}
	return c, err
}
