package op

import (
	"fmt"
	"math"
	"reflect"
	"time"
	"unsafe"

	"github.com/weir-stream/weir/internal/kernel"
)

// rows is a slice of structs, whose fields are moved a column at a time.
type rows struct {
	first unsafe.Pointer
	size  uintptr
	n     int
}

func rowsOf[T any](s []T) rows {
	var one T
	return rows{unsafe.Pointer(unsafe.SliceData(s)), unsafe.Sizeof(one), len(s)}
}

func fieldAt[T any](r rows, i int, offset uintptr) *T {
	return (*T)(unsafe.Add(r.first, uintptr(i)*r.size+offset))
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

// read fills each struct from the row that picks gives it, unless that is negative.
// An error comes with the struct that it is about.
func (l layout) read(into rows, columns []kernel.Column, picks []int32, kept *texts) (int, error) {
	for c := range l {
		m, from := &l[c], &columns[c]
		if i := m.read(into, from, picks, kept); i >= 0 {
			return i, fmt.Errorf("the column %s holds %d, which does not fit its field: use a wider type", m.Name, from.Ints[picks[i]])
		}
		for i := 0; m.valid != 0 && i < len(picks); i++ {
			*fieldAt[bool](into, i, m.valid) = present(from, picks[i])
		}
	}
	return 0, nil
}

func present(c *kernel.Column, row int32) bool {
	return row >= 0 && (len(c.Nulls) == 0 || !c.Nulls[row])
}

// read returns the first struct whose value does not fit, or -1.
func (m *member) read(into rows, from *kernel.Column, picks []int32, kept *texts) int {
	switch {
	case m.Type == "INTERVAL":
		return readDurations(into, m.offset, from, picks)
	case m.Type == "BIGINT":
		return integers[m.kind].read(into, m.offset, from, picks)
	case m.kind == reflect.Float64:
		readFloats[float64](into, m.offset, from, picks)
	case m.kind == reflect.Float32:
		readFloats[float32](into, m.offset, from, picks)
	case m.kind == reflect.Bool:
		for i, row := range picks {
			*fieldAt[bool](into, i, m.offset) = present(from, row) && from.Ints[row] != 0
		}
	case m.kind == reflect.String:
		for i, row := range picks {
			text := ""
			if present(from, row) {
				text = kept.clone(from.Texts[row])
			}
			*fieldAt[string](into, i, m.offset) = text
		}
	default:
		for i, row := range picks {
			var t time.Time
			if present(from, row) {
				t = timeOf(from.Ints[row])
			}
			*fieldAt[time.Time](into, i, m.offset) = t
		}
	}
	return -1
}

// integerMover moves the fields of one kind of integer. Both ways it returns the first that does not fit, or -1.
type integerMover struct {
	read  func(into rows, offset uintptr, from *kernel.Column, picks []int32) int
	write func(into []int64, from rows, offset uintptr) int
}

func moverOf[T integer]() integerMover { return integerMover{readIntegers[T], writeIntegers[T]} }

var integers = [...]integerMover{
	reflect.Int: moverOf[int](), reflect.Int8: moverOf[int8](), reflect.Int16: moverOf[int16](),
	reflect.Int32: moverOf[int32](), reflect.Int64: moverOf[int64](),
	reflect.Uint: moverOf[uint](), reflect.Uint8: moverOf[uint8](), reflect.Uint16: moverOf[uint16](),
	reflect.Uint32: moverOf[uint32](), reflect.Uint64: moverOf[uint64](),
}

func readIntegers[T integer](into rows, offset uintptr, from *kernel.Column, picks []int32) int {
	for i, row := range picks {
		var x int64
		if present(from, row) {
			x = from.Ints[row]
		}
		if int64(T(x)) != x || (T(x) < 0) != (x < 0) {
			return i
		}
		*fieldAt[T](into, i, offset) = T(x)
	}
	return -1
}

func writeIntegers[T integer](into []int64, from rows, offset uintptr) int {
	for i := range into {
		x := *fieldAt[T](from, i, offset)
		if into[i] = int64(x); (into[i] < 0) != (x < 0) {
			return i
		}
	}
	return -1
}

func readFloats[T float32 | float64](into rows, offset uintptr, from *kernel.Column, picks []int32) {
	for i, row := range picks {
		var x T
		if present(from, row) {
			x = T(from.Floats[row])
		}
		*fieldAt[T](into, i, offset) = x
	}
}

func readDurations(into rows, offset uintptr, from *kernel.Column, picks []int32) int {
	const longest = math.MaxInt64 / time.Microsecond
	readIntegers[int64](into, offset, from, picks)
	for i := range picks {
		d := fieldAt[time.Duration](into, i, offset)
		if *d > longest || *d < -longest {
			return i
		}
		*d *= time.Microsecond
	}
	return -1
}

// write makes columns hold some structs. An error comes with the struct that it is about.
func (l layout) write(columns []kernel.Column, from rows) (int, error) {
	for c := range l {
		m, into := &l[c], &columns[c]
		if i := m.write(into, from); i >= 0 {
			return i, fmt.Errorf("the result's %s is too large for a BIGINT", m.Name)
		}
		if m.valid != 0 {
			into.Nulls = resize(into.Nulls, from.n)
			for i := range into.Nulls {
				into.Nulls[i] = !*fieldAt[bool](from, i, m.valid)
			}
		}
	}
	return 0, nil
}

func (m *member) write(into *kernel.Column, from rows) int {
	switch m.kind {
	case reflect.String:
		into.Texts = resize(into.Texts, from.n)
		for i := range into.Texts {
			into.Texts[i] = *fieldAt[string](from, i, m.offset)
		}
	case reflect.Float64:
		writeFloats[float64](into, from, m.offset)
	case reflect.Float32:
		writeFloats[float32](into, from, m.offset)
	case reflect.Bool:
		into.Ints = resize(into.Ints, from.n)
		writeIntegers[uint8](into.Ints, from, m.offset)
	case reflect.Struct:
		into.Ints = resize(into.Ints, from.n)
		for i := range into.Ints {
			into.Ints[i] = fieldAt[time.Time](from, i, m.offset).UnixMicro()
		}
	default:
		into.Ints = resize(into.Ints, from.n)
		if m.Type != "INTERVAL" {
			return integers[m.kind].write(into.Ints, from, m.offset)
		}
		for i := range into.Ints {
			into.Ints[i] = fieldAt[time.Duration](from, i, m.offset).Microseconds()
		}
	}
	return -1
}

func writeFloats[T float32 | float64](into *kernel.Column, from rows, offset uintptr) {
	into.Floats = resize(into.Floats, from.n)
	for i := range into.Floats {
		into.Floats[i] = float64(*fieldAt[T](from, i, offset))
	}
}

// texts clones the strings of events, so that state may keep them. Several share
// an allocation, which is small because any one of them keeps all of it alive.
type texts struct{ chunk []byte }

func (t *texts) clone(s string) string {
	const chunkBytes = 256
	if s == "" {
		return ""
	}
	if len(s) > cap(t.chunk)-len(t.chunk) {
		t.chunk = make([]byte, 0, max(len(s), chunkBytes))
	}
	t.chunk = append(t.chunk, s...)
	return unsafe.String(&t.chunk[len(t.chunk)-len(s)], len(s))
}
