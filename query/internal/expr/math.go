package expr

import (
	"cmp"
	"fmt"
	"math"

	"github.com/weir-stream/weir/internal/batch"
)

func mathFunctions() table {
	t := table{
		"abs": {def(bigint, unary(absInt), bigint), def(double, total1(math.Abs), double), def(interval, unary(absInt), interval)},
		"sign": {
			def(bigint, total1(func(x int64) int64 { return int64(cmp.Compare(x, 0)) }), bigint),
			def(double, total1(signFloat), double),
		},
		"floor":    {def(bigint, unchanged, bigint), def(double, total1(math.Floor), double)},
		"ceil":     {def(bigint, unchanged, bigint), def(double, total1(math.Ceil), double)},
		"round":    {def(bigint, binary(roundInt), bigint, bigint), def(double, total2(rounding(0.5)), double, bigint)},
		"truncate": {def(bigint, total2(truncateInt), bigint, bigint), def(double, total2(rounding(1)), double, bigint)},
		"power":    {def(double, total2(math.Pow), double, double)},
		"atan2":    {def(double, total2(math.Atan2), double, double)},
		"log": {
			def(double, total1(math.Log), double),
			def(double, total2(func(base, x float64) float64 { return math.Log(x) / math.Log(base) }), double, double),
		},
		"pi":       {def(double, func(*call) (node, error) { return newConstant(double, batch.Value{Float: math.Pi}), nil })},
		"isnan":    {def(boolean, total1(func(x float64) int64 { return bit(math.IsNaN(x)) }), double)},
		"isfinite": {def(boolean, total1(func(x float64) int64 { return bit(finite(x)) }), double)},
	}
	for name, f := range map[string]func(float64) float64{
		"sqrt": math.Sqrt, "cbrt": math.Cbrt, "exp": math.Exp, "ln": math.Log, "log2": math.Log2, "log10": log10,
		"sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"cot":     func(x float64) float64 { return 1 / math.Tan(x) },
		"degrees": func(x float64) float64 { return x * (180 / math.Pi) },
		"radians": func(x float64) float64 { return x * (math.Pi / 180) },
	} {
		t[name] = []overload{def(double, total1(f), double)}
	}
	return t
}

// log10 is exact at the powers of ten, which FLOOR(LOG10(x)) relies on and the
// standard library's is not.
func log10(x float64) float64 {
	y := math.Log10(x)
	if whole := math.Round(y); finite(y) && math.Pow10(int(whole)) == x {
		return whole
	}
	return y
}

func absInt(a *arena, x int64) (int64, error) {
	if x < 0 {
		return negate(a, x)
	}
	return x, nil
}

func signFloat(x float64) float64 {
	if x == 0 || math.IsNaN(x) {
		return x
	}
	return math.Copysign(1, x)
}

// rounding goes away from zero once the dropped digits reach threshold. It judges
// by the decimal that x stands for: 2.675 rounds up, though its DOUBLE is less.
func rounding(threshold float64) func(float64, int64) float64 {
	return func(x float64, places int64) float64 {
		const mostPlaces, allDigits = 308, 1 << 52
		places = min(max(places, -mostPlaces), mostPlaces)
		up, down := math.Pow10(int(max(places, 0))), math.Pow10(int(max(-places, 0)))
		size := math.Abs(x)
		units := math.Floor(size * up / down)
		switch {
		case !finite(units) || units >= allDigits:
			return x
		case (units+threshold)/up*down <= size:
			units++
		case threshold == 1 && units/up*down > size:
			units--
		}
		if units == 0 {
			return 0
		}
		return math.Copysign(units/up*down, x)
	}
}

// mostIntDigits is the highest power of ten that a BIGINT holds.
const mostIntDigits = 18

func truncateInt(x, places int64) int64 {
	switch {
	case places >= 0:
		return x
	case places < -mostIntDigits:
		return 0
	}
	return x - x%int64(math.Pow10(int(-places)))
}

func roundInt(_ *arena, x, places int64) (int64, error) {
	if places >= 0 {
		return x, nil
	}
	toward := truncateInt(x, places)
	firstDropped := truncateInt(x, places+1) - toward
	half := 5 * math.Pow10(int(-max(places, -2*mostIntDigits)-1))
	if math.Abs(float64(firstDropped)) < half {
		return toward, nil
	}
	if places >= -mostIntDigits {
		if away := toward + int64(math.Copysign(2*half, float64(x))); (away < 0) == (x < 0) {
			return away, nil
		}
	}
	return 0, fmt.Errorf("integer overflow in ROUND(%d, %d)", x, places)
}
