package op

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir-stream/weir/internal/kernel"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
)

// layout says where a type holds its columns.
type layout []member

// member is one column of a layout.
type member struct {
	kernel.Field
	// kind is reflect.Struct for a time.
	kind   reflect.Kind
	offset uintptr
	// valid is the offset of a Null's flag, or 0.
	valid uintptr
}

// layoutOf finds the columns of a struct, or gives one value this name.
func layoutOf(t reflect.Type, name string) (layout, error) {
	if m, ok := memberOf(t, name); ok {
		return layout{m}, nil
	}
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is neither a struct nor the value of a column", t)
	}
	var l layout
	for f := range t.Fields() {
		tag := f.Tag.Get("weir")
		m, ok := memberOf(f.Type, cmp.Or(tag, snakeCase(f.Name)))
		switch {
		case tag == "-" || f.Name == "_":
		case ok:
			l = append(l, layout{m}.shifted(f.Offset)...)
		case f.Anonymous && f.Type.Kind() == reflect.Struct:
			inner, err := layoutOf(f.Type, "")
			if err != nil {
				return nil, err
			}
			l = append(l, inner.shifted(f.Offset)...)
		default:
			return nil, fmt.Errorf("the field %s of %s is a %s, and no column is: use a bool, a number, a string, "+
				"a time.Time, a time.Duration or an op.Null of one, or tag it `weir:\"-\"`", f.Name, t, f.Type)
		}
	}
	for i, m := range l {
		if slices.ContainsFunc(l[:i], func(other member) bool { return strings.EqualFold(other.Name, m.Name) }) {
			return nil, fmt.Errorf("%s has two fields for the column %s", t, m.Name)
		}
	}
	return l, nil
}

func memberOf(t reflect.Type, name string) (member, bool) {
	m := member{Field: kernel.Field{Name: name}}
	if t.Kind() == reflect.Struct {
		// A struct that embeds a Null has its method too.
		if null, ok := reflect.Zero(t).Interface().(interface{ nullable() reflect.Type }); ok && null.nullable() == t {
			m.valid, t = t.Field(1).Offset, t.Field(0).Type
		}
	}
	switch m.kind = t.Kind(); {
	case t == timeType:
		m.Type = "TIMESTAMP"
	case t == durationType:
		m.Type = "INTERVAL"
	case m.kind == reflect.Bool:
		m.Type = "BOOLEAN"
	case m.kind >= reflect.Int && m.kind <= reflect.Uint64:
		m.Type = "BIGINT"
	case m.kind == reflect.Float32 || m.kind == reflect.Float64:
		m.Type = "DOUBLE"
	case m.kind == reflect.String:
		m.Type = "VARCHAR"
	}
	return m, m.Type != ""
}

// shifted returns the layout of the same columns, further into a larger struct.
func (l layout) shifted(by uintptr) layout {
	l = slices.Clone(l)
	for i := range l {
		if l[i].offset += by; l[i].valid != 0 {
			l[i].valid += by
		}
	}
	return l
}

func (l layout) fields() []kernel.Field {
	fields := make([]kernel.Field, len(l))
	for i, m := range l {
		fields[i] = m.Field
	}
	return fields
}

// snakeCase makes plug_id of PlugID, and http_status of HTTPStatus.
func snakeCase(name string) string {
	var b strings.Builder
	letters := []rune(name)
	for i, letter := range letters {
		if i > 0 && unicode.IsUpper(letter) && letters[i-1] != '_' &&
			(!unicode.IsUpper(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(letter))
	}
	return b.String()
}
