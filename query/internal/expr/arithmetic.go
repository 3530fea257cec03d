package expr

import (
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/weir-stream/weir/internal/batch"
)

func arithmetic() table {
	return table{
		"+": {
			def(bigint, strict(addInts), bigint, bigint),
			def(double, strict(addFloats), double, double),
			def(timestamp, strict(withinYears(addInts)), timestamp, interval),
			def(timestamp, strict(withinYears(addInts)), interval, timestamp),
			def(interval, strict(addInts), interval, interval),
		},
		"-": {
			def(bigint, strict(subtractInts), bigint, bigint),
			def(double, strict(subtractFloats), double, double),
			def(timestamp, strict(withinYears(subtractInts)), timestamp, interval),
			def(interval, strict(subtractInts), timestamp, timestamp),
			def(interval, strict(subtractInts), interval, interval),
		},
		"*": {
			def(bigint, strict(multiplyInts), bigint, bigint),
			def(double, strict(multiplyFloats), double, double),
			def(interval, strict(multiplyInts), interval, bigint),
			def(interval, strict(multiplyInts), bigint, interval),
		},
		"/": {
			def(bigint, dividing(divideInts), bigint, bigint),
			def(double, strict(divideFloats), double, double),
			def(interval, strict(divideInts), interval, bigint),
		},
		"%": {
			def(bigint, dividing(remainderInts), bigint, bigint),
			def(double, binary(remainderFloat), double, double),
		},
		"neg": {
			def(bigint, unary(negate), bigint),
			def(double, total1(func(x float64) float64 { return -x }), double),
			def(interval, unary(negate), interval),
		},
	}
}

func overflow(x int64, operator string, y int64) error {
	return fmt.Errorf("integer overflow in %d %s %d; CAST a side to DOUBLE for an approximate result", x, operator, y)
}

func divisionByZero[T int64 | float64](x T, operator string) error {
	return fmt.Errorf("division by zero in %v %s 0; write the divisor as NULLIF(divisor, 0) to get NULL instead", x, operator)
}

var errTimeRange = errors.New("timestamp overflow: the result is outside the years 0001 to 9999")

func validTime(t int64) bool {
	return batch.Time(t) >= batch.FirstTimestamp && batch.Time(t) <= batch.LastTimestamp
}

//go:noinline
func withinYears(run kernel) kernel {
	return func(out *batch.Vector, args []*batch.Vector) error {
		if run(out, args) != nil {
			return errTimeRange
		}
		for i, t := range out.Ints {
			if !validTime(t) && !out.IsNull(i) {
				return fmt.Errorf("%w (from %s and %s)", errTimeRange,
					describeValue(args[0].Type, args[0].Value(i)), describeValue(args[1].Type, args[1].Value(i)))
			}
		}
		return nil
	}
}

// operands cuts both arguments to the result's length, which spares the loops
// their bounds checks.
func operands[T scalar](results []T, x, y []T) (_, _, _ []T) {
	return results, x[:len(results)], y[:len(results)]
}

func addInts(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Ints, args[0].Ints, args[1].Ints)
	for i := range results {
		sum := x[i] + y[i]
		if (sum^x[i])&(sum^y[i]) < 0 && !out.IsNull(i) {
			return overflow(x[i], "+", y[i])
		}
		results[i] = sum
	}
	return nil
}

func subtractInts(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Ints, args[0].Ints, args[1].Ints)
	for i := range results {
		difference := x[i] - y[i]
		if (x[i]^y[i])&(difference^x[i]) < 0 && !out.IsNull(i) {
			return overflow(x[i], "-", y[i])
		}
		results[i] = difference
	}
	return nil
}

func multiply(x, y int64) (product int64, fits bool) {
	high, low := bits.Mul64(uint64(x), uint64(y))
	signedHigh := int64(high) - (x>>63)&y - (y>>63)&x
	return int64(low), signedHigh == int64(low)>>63
}

func multiplyInts(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Ints, args[0].Ints, args[1].Ints)
	for i := range results {
		product, fits := multiply(x[i], y[i])
		if !fits && !out.IsNull(i) {
			return overflow(x[i], "*", y[i])
		}
		results[i] = product
	}
	return nil
}

// dividing builds / or %. With a constant divisor it multiplies by the reciprocal,
// which is exact within 32 bits and several times as fast as a division.
//
//go:noinline
func dividing(general kernel) builder {
	return func(c *call) (node, error) {
		by := c.Args[1]
		if !isLiteral(by) || by.Literal.Null || by.Literal.Int < 2 || by.Literal.Int > math.MaxUint32 {
			return c.strict(c.nodes, general), nil
		}
		divisor, remainder := by.Literal.Int, c.Func == "%"
		reciprocal := math.MaxUint64/uint64(divisor) + 1
		return c.strict(c.nodes[:1], func(out *batch.Vector, args []*batch.Vector) error {
			results := out.Ints
			for i, x := range args[0].Ints[:len(results)] {
				high, _ := bits.Mul64(reciprocal, uint64(x))
				result := int64(high)
				if uint64(x) > math.MaxUint32 {
					result = x / divisor
				}
				if remainder {
					result = x - result*divisor
				}
				results[i] = result
			}
			return nil
		}), nil
	}
}

func divideInts(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Ints, args[0].Ints, args[1].Ints)
	for i := range results {
		switch {
		case y[i] != 0 && (y[i] != -1 || x[i] != math.MinInt64):
			results[i] = x[i] / y[i]
		case out.IsNull(i):
		case y[i] == 0:
			return divisionByZero(x[i], "/")
		default:
			return overflow(x[i], "/", y[i])
		}
	}
	return nil
}

func remainderInts(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Ints, args[0].Ints, args[1].Ints)
	for i := range results {
		if y[i] != 0 {
			results[i] = x[i] % y[i]
		} else if !out.IsNull(i) {
			return divisionByZero(x[i], "%")
		}
	}
	return nil
}

func negate(_ *arena, x int64) (int64, error) {
	if x == math.MinInt64 {
		return 0, overflow(0, "-", x)
	}
	return -x, nil
}

func addFloats(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Floats, args[0].Floats, args[1].Floats)
	for i := range results {
		results[i] = x[i] + y[i]
	}
	return nil
}

func subtractFloats(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Floats, args[0].Floats, args[1].Floats)
	for i := range results {
		results[i] = x[i] - y[i]
	}
	return nil
}

func multiplyFloats(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Floats, args[0].Floats, args[1].Floats)
	for i := range results {
		results[i] = x[i] * y[i]
	}
	return nil
}

func divideFloats(out *batch.Vector, args []*batch.Vector) error {
	results, x, y := operands(out.Floats, args[0].Floats, args[1].Floats)
	for i := range results {
		if y[i] == 0 && !out.IsNull(i) {
			return divisionByZero(x[i], "/")
		}
		results[i] = x[i] / y[i]
	}
	return nil
}

func remainderFloat(_ *arena, x, y float64) (float64, error) {
	if y == 0 {
		return 0, divisionByZero(x, "%")
	}
	return math.Mod(x, y), nil
}
