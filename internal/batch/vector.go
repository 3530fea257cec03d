package batch

import "slices"

// Vector is one column's values. Type says which slice holds them.
type Vector struct {
	Type   Type
	Ints   []int64
	Floats []float64
	Texts  []string
	// Nulls is empty when no value is NULL, and otherwise as long as the
	// values. The value under a NULL is arbitrary.
	Nulls []bool
}

// Value is one value of a type that its user knows: a literal or a result,
// never a part of a per-row loop.
type Value struct {
	Null  bool    `json:"null,omitempty"`
	Int   int64   `json:"int,omitempty"`
	Float float64 `json:"float,omitempty"`
	Text  string  `json:"text,omitempty"`
}

// Resize returns s with length n, reusing its memory when it can. The
// contents are arbitrary.
func Resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/4)
	}
	return s[:n]
}

// Len returns the number of values.
func (v *Vector) Len() int {
	switch {
	case v.Type == Float:
		return len(v.Floats)
	case v.Type.InTexts():
		return len(v.Texts)
	default:
		return len(v.Ints)
	}
}

// Reset makes v hold n arbitrary values of type t, none of them NULL.
func (v *Vector) Reset(t Type, n int) {
	v.Type, v.Nulls = t, v.Nulls[:0]
	switch {
	case t == Float:
		v.Floats = Resize(v.Floats, n)
	case t.InTexts():
		v.Texts = Resize(v.Texts, n)
	default:
		v.Ints = Resize(v.Ints, n)
	}
}

// HasNulls reports whether any value may be NULL.
func (v *Vector) HasNulls() bool { return len(v.Nulls) != 0 }

// IsNull reports whether value i is NULL.
func (v *Vector) IsNull(i int) bool { return len(v.Nulls) != 0 && v.Nulls[i] }

// SetNull makes value i NULL.
func (v *Vector) SetNull(i int) {
	if len(v.Nulls) == 0 {
		v.Nulls = Resize(v.Nulls, v.Len())
		clear(v.Nulls)
	}
	v.Nulls[i] = true
}

// Value returns value i.
func (v *Vector) Value(i int) Value {
	switch {
	case v.IsNull(i):
		return Value{Null: true}
	case v.Type == Float:
		return Value{Float: v.Floats[i]}
	case v.Type.InTexts():
		return Value{Text: v.Texts[i]}
	default:
		return Value{Int: v.Ints[i]}
	}
}

// Append adds one value. Text is not cloned.
func (v *Vector) Append(x Value) {
	switch {
	case v.Type == Float:
		v.Floats = append(v.Floats, x.Float)
	case v.Type.InTexts():
		v.Texts = append(v.Texts, x.Text)
	default:
		v.Ints = append(v.Ints, x.Int)
	}
	if v.HasNulls() {
		v.Nulls = append(v.Nulls, x.Null)
	} else if x.Null {
		v.SetNull(v.Len() - 1)
	}
}

// Fill makes v hold n copies of x.
func (v *Vector) Fill(t Type, x Value, n int) {
	v.Reset(t, n)
	switch {
	case t == Float:
		fill(v.Floats, x.Float)
	case t.InTexts():
		fill(v.Texts, x.Text)
	default:
		fill(v.Ints, x.Int)
	}
	if x.Null {
		v.Nulls = Resize(v.Nulls, n)
		fill(v.Nulls, true)
	}
}

func fill[T any](s []T, x T) {
	for i := range s {
		s[i] = x
	}
}

// Gather makes v hold the given rows of from. Text is not cloned.
func (v *Vector) Gather(from *Vector, rows []int32) {
	v.Type, v.Nulls = from.Type, v.Nulls[:0]
	switch {
	case from.Type == Float:
		v.Floats = Gather(v.Floats, from.Floats, rows)
	case from.Type.InTexts():
		v.Texts = Gather(v.Texts, from.Texts, rows)
	default:
		v.Ints = Gather(v.Ints, from.Ints, rows)
	}
	if from.HasNulls() {
		v.Nulls = Gather(v.Nulls, from.Nulls, rows)
		if !slices.Contains(v.Nulls, true) {
			v.Nulls = v.Nulls[:0]
		}
	}
}

// Gather returns the given rows of from, reusing the memory of into.
func Gather[T any](into, from []T, rows []int32) []T {
	into = Resize(into, len(rows))
	for i, row := range rows {
		into[i] = from[row]
	}
	return into
}
