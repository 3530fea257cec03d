package connector

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/internal/suggest"
)

// mostListedKeys is how many keys are made once, rather than for each row.
const mostListedKeys = 4096

// law is how a generated column's values are drawn.
type law uint8

const (
	dueTime law = iota
	counting
	uniform
	gaussian
	exponential
	lognormal
	choice
)

// field generates one column.
type field struct {
	kind batch.Type
	law  law
	salt uint64
	// a and b are the law's parameters.
	a, b float64
	// prefix comes before the number in a VARCHAR.
	prefix  string
	choices batch.Vector
}

func saltOf(seed int64, column string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(strings.ToLower(column)))
	return mix(mix(uint64(seed)) ^ hash.Sum64())
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (f *field) random(position int64) uint64 {
	return mix(f.salt + uint64(position)*0x9e3779b97f4a7c15)
}

// unit maps random bits to [0, 1).
func unit(random uint64) float64 { return float64(int64(random>>11)) / (1 << 53) }

func below(random, n uint64) uint64 {
	high, _ := bits.Mul64(random, n)
	return high
}

func (f *field) float(position int64) float64 {
	random := f.random(position)
	switch f.law {
	case counting:
		return f.a + f.b*float64(position)
	case uniform:
		return f.a + (f.b-f.a)*unit(random)
	case exponential:
		return -f.a * math.Log1p(-unit(random))
	}
	// The half step keeps the argument off -1, where the inverse is infinite.
	normal := f.a + f.b*math.Sqrt2*math.Erfinv(2*unit(random)-1+0x1p-53)
	if f.law == lognormal {
		return math.Exp(normal)
	}
	return normal
}

func (f *field) integer(position int64) int64 {
	switch f.law {
	case counting:
		return int64(f.a) + int64(f.b)*position
	case uniform:
		return int64(f.a) + int64(below(f.random(position), uint64(int64(f.b)-int64(f.a))+1))
	default:
		return int64(min(max(math.Round(f.float(position)), -0x1p62), 0x1p62))
	}
}

// fill makes the values at the given positions. Texts that it has to write are appended to arena.
func (f *field) fill(v *batch.Vector, block *Block, positions []int64, arena []byte) []byte {
	v.Reset(f.kind, len(positions))
	switch {
	case f.law == dueTime:
		for i, position := range positions {
			if v.Ints[i] = int64(firstTime) + position*int64(batch.Millisecond); block.rate > 0 {
				v.Ints[i] = int64(block.Arrival(int(position - block.First)))
			}
		}
	case f.law == choice && f.kind == batch.Text:
		choose(f, v.Texts, f.choices.Texts, positions)
	case f.law == choice && f.kind == batch.Float:
		choose(f, v.Floats, f.choices.Floats, positions)
	case f.law == choice:
		choose(f, v.Ints, f.choices.Ints, positions)
	case f.kind == batch.Float:
		for i, position := range positions {
			v.Floats[i] = f.float(position)
		}
	case f.kind == batch.Text:
		for i, position := range positions {
			start := len(arena)
			arena = strconv.AppendInt(append(arena, f.prefix...), f.integer(position), 10)
			v.Texts[i] = unsafe.String(&arena[start], len(arena)-start)
		}
	default:
		for i, position := range positions {
			v.Ints[i] = f.integer(position)
		}
	}
	return arena
}

func choose[T any](f *field, into, choices []T, positions []int64) {
	for i, position := range positions {
		into[i] = choices[below(f.random(position), uint64(len(choices)))]
	}
}

// compileField reads a recipe such as uniform(0, 100). An empty one gives the type's default.
func compileField(column batch.Column, recipe string) (field, error) {
	f := field{kind: column.Type, choices: batch.Vector{Type: column.Type}}
	name, arguments, err := splitCall(recipe)
	switch {
	case column.Type == batch.Timestamp && recipe == "":
		return f, nil
	case column.Type == batch.Timestamp:
		return f, errors.New("a TIMESTAMP is always the time at which its row is due")
	case !column.Type.Numeric() && column.Type != batch.Text && column.Type != batch.Bool:
		return f, fmt.Errorf("a %v cannot be generated", column.Type)
	case recipe == "" && column.Type == batch.Text:
		return f, f.setKeys([]string{column.Name, "10"})
	case recipe == "" && column.Type == batch.Bool:
		return f, f.setChoices([]string{"false", "true"})
	case recipe == "":
		return f, f.setLaw("uniform", nil)
	case err != nil:
		return f, err
	case name == "choice":
		return f, f.setChoices(arguments)
	case column.Type == batch.Bool:
		return f, errors.New("a BOOLEAN takes only choice, as in choice(true, true, false)")
	case name == "keys":
		return f, f.setKeys(arguments)
	}
	return f, f.setLaw(name, arguments)
}

// splitCall reads name(argument, 'argument', ...). The brackets may be left out if empty.
func splitCall(call string) (name string, arguments []string, err error) {
	name, rest, opened := strings.Cut(strings.TrimSpace(call), "(")
	rest, closed := strings.CutSuffix(rest, ")")
	if opened != closed {
		return "", nil, fmt.Errorf("%s is not a recipe such as uniform(0, 100)", format.Quote(call))
	}
	for rest = strings.TrimSpace(rest); rest != ""; rest = strings.TrimSpace(rest) {
		var argument string
		if quote := rest[:1]; quote == "'" || quote == `"` {
			argument, rest, closed = strings.Cut(rest[1:], quote)
			var between string
			if between, rest, _ = strings.Cut(rest, ","); !closed || strings.TrimSpace(between) != "" {
				return "", nil, fmt.Errorf("the quotes in %s do not pair up", format.Quote(call))
			}
		} else {
			argument, rest, _ = strings.Cut(rest, ",")
			argument = strings.TrimSpace(argument)
		}
		arguments = append(arguments, strings.ToValidUTF8(argument, "\ufffd"))
	}
	return strings.ToLower(strings.TrimSpace(name)), arguments, nil
}

func (f *field) setChoices(arguments []string) error {
	if f.law = choice; len(arguments) == 0 {
		return errors.New("choice needs at least one value")
	}
	for _, argument := range arguments {
		value := batch.Value{Text: argument}
		var err error
		switch f.kind {
		case batch.Int:
			value.Int, err = strconv.ParseInt(argument, 10, 64)
		case batch.Float:
			value.Float, err = strconv.ParseFloat(argument, 64)
		case batch.Bool:
			var on bool
			if on, err = strconv.ParseBool(argument); on {
				value.Int = 1
			}
		}
		if err != nil {
			return fmt.Errorf("%s is not a %v", format.Quote(argument), f.kind)
		}
		f.choices.Append(value)
	}
	return nil
}

func (f *field) setKeys(arguments []string) error {
	wrong := errors.New("keys makes a VARCHAR from a prefix and a count, as in keys('n', 14)")
	if len(arguments) != 2 || f.kind != batch.Text {
		return wrong
	}
	count, err := strconv.ParseInt(arguments[1], 10, 53)
	if err != nil || count < 1 {
		return wrong
	}
	f.law, f.prefix, f.b = uniform, arguments[0], float64(count-1)
	if count <= mostListedKeys {
		f.law = choice
		for i := range count {
			f.choices.Texts = append(f.choices.Texts, f.prefix+strconv.FormatInt(i, 10))
		}
	}
	return nil
}

func (f *field) setLaw(name string, arguments []string) error {
	var parameters []float64
	var usage string
	switch name {
	case "sequence":
		f.law, parameters, usage = counting, []float64{0, 1}, "sequence(start, step)"
	case "uniform":
		f.law, parameters, usage = uniform, []float64{0, 100}, "uniform(least, most)"
	case "gaussian", "normal":
		f.law, parameters, usage = gaussian, []float64{0, 1}, "gaussian(mean, deviation)"
	case "exponential":
		f.law, parameters, usage = exponential, []float64{1}, "exponential(mean)"
	case "lognormal":
		f.law, parameters, usage = lognormal, []float64{0, 1}, "lognormal(mu, sigma)"
	default:
		known := []string{"sequence", "uniform", "gaussian", "exponential", "lognormal", "choice", "keys"}
		nearest, _ := suggest.Nearest(name, known)
		return fmt.Errorf("unknown recipe %s; the nearest is %s, of %s", format.Quote(name), nearest, strings.Join(known, ", "))
	}
	for i, argument := range arguments {
		number, err := strconv.ParseFloat(argument, 64)
		if i == len(parameters) || err != nil || !(math.Abs(number) <= 1<<53) {
			return fmt.Errorf("write it as %s, with numbers of at most 15 digits", usage)
		}
		parameters[i] = number
	}
	f.a, f.b = parameters[0], parameters[len(parameters)-1]
	fraction := slices.ContainsFunc(parameters, func(p float64) bool { return p != math.Trunc(p) })
	switch {
	case f.law == uniform && f.a > f.b:
		return fmt.Errorf("in %s the least is more than the most", usage)
	case f.law > uniform && f.b < 0:
		return fmt.Errorf("the last number of %s cannot be negative", usage)
	case f.law <= uniform && f.kind != batch.Float && fraction:
		return fmt.Errorf("a %v needs whole numbers in %s", f.kind, usage)
	}
	return nil
}
