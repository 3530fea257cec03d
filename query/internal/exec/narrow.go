package exec

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/weir-stream/weir/internal/wire"
)

// appendNarrowed appends a delta of this chain's plan without the records of all parts but one. An
// instance has no use for those of other operators, nor for a sweep once it has been given a whole lap.
func (c *chain) appendNarrowed(to, delta []byte, keep int, withSweep bool) ([]byte, error) {
	body, _, err := openDelta(delta)
	if err != nil {
		return nil, err
	}
	n := narrowing{Reader: *wire.NewReader(body), body: body, to: append(to, delta[0])}
	n.Byte()
	n.Uint()
	if n.Uint() != uint64(len(c.parts)) {
		return nil, errDamaged
	}
	for i := range c.parts {
		n.Take(partHeadBytes)
		n.skipPosition(&c.parts[i])
		n.records(&c.parts[i], i == keep)
	}
	for i := 0; i < len(c.parts) && n.Len() > 0; i++ {
		n.records(&c.parts[i], i == keep && withSweep)
	}
	if n.Err() != nil {
		return nil, errDamaged
	}
	n.to = append(n.to, delta[1+n.copied:len(delta)-crc32.Size]...)
	return binary.LittleEndian.AppendUint32(n.to, crc32.Checksum(n.to[len(to):], castagnoli)), nil
}

// narrowing copies a delta's body up to each run of records that it leaves out.
type narrowing struct {
	wire.Reader
	body, to []byte
	copied   int
}

func (n *narrowing) skipPosition(p *part) {
	for range p.numbers {
		n.Int()
	}
	n.Take(len(p.flags))
}

func (n *narrowing) records(p *part, keep bool) {
	if p.store == nil {
		return
	}
	start := len(n.body) - n.Len()
	switch recordTag(n.Byte()) {
	case endOfRecords:
	case lengthRecord:
		end := start + 1 + lengthBytes
		if end += len(n.Take(readLength(&n.Reader))); !keep && n.Err() == nil {
			n.to, n.copied = append(append(n.to, n.body[n.copied:start]...), byte(endOfRecords)), end
		}
	default:
		n.Fail()
	}
}
