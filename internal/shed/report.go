package shed

import (
	"encoding/binary"
	"math"

	"github.com/weir-stream/weir/internal/wire"
	"github.com/weir-stream/weir/shedding"
)

// bounded returns the nearest part that is valid.
func bounded(p shedding.Part) shedding.Part {
	var sum shedding.Report
	sum.Add(p)
	return shedding.Part(sum)
}

// AppendPart appends p, usually in 6 or 10 bytes.
func AppendPart(to []byte, p shedding.Part) []byte {
	p = bounded(p)
	to = appendFloat32(to, p.SIC)
	to = wire.AppendUint(wire.AppendUint(to, uint64(p.Points)), uint64(p.Loose))
	if p.Loose > 0 {
		to = appendFloat32(to, p.Dear/float64(p.Loose))
	}
	return to
}

// AppendReport appends r, in the form of a part.
func AppendReport(to []byte, r shedding.Report) []byte { return AppendPart(to, shedding.Part(r)) }

// ReadPart reads what AppendPart wrote. It fails from on a value out of range.
func ReadPart(from *wire.Reader) shedding.Part {
	sic, points, loose, dear := readFloat32(from), from.Uint(), from.Uint(), 0.0
	if loose > 0 {
		dear = readFloat32(from)
	}
	p := shedding.Part{SIC: sic, Points: int(points), Loose: int(loose), Dear: dear * float64(loose)}
	if from.Err() != nil || max(points, loose) > math.MaxInt32 || p != bounded(p) {
		from.Fail()
		return shedding.Part{}
	}
	return p
}

// ReadReport reads what AppendReport wrote. It fails from on a value out of range.
func ReadReport(from *wire.Reader) shedding.Report { return shedding.Report(ReadPart(from)) }

func appendFloat32(to []byte, v float64) []byte {
	return binary.LittleEndian.AppendUint32(to, math.Float32bits(float32(v)))
}

func readFloat32(from *wire.Reader) float64 {
	if b := from.Take(4); len(b) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return 0
}
