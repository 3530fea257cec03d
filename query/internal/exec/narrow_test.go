package exec

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"
)

func TestRecordsWithoutALengthAreNotNarrowed(t *testing.T) {
	c := &chain{parts: []part{{store: struct{ store }{}}}}
	narrow := func(records ...byte) error {
		delta := slices.Concat([]byte{deltaVersion, 0, 1, 1}, make([]byte, partHeadBytes), records, make([]byte, trailerBytes-crc32.Size))
		_, err := c.appendNarrowed(nil, binary.LittleEndian.AppendUint32(delta, crc32.Checksum(delta, castagnoli)), 0, true)
		return err
	}
	if err := narrow(byte(lengthRecord), 2, 0, 0, 0, 0, 0, 0, 0, byte(sentRecord), byte(endOfRecords)); err != nil {
		t.Errorf("with a length: %v", err)
	}
	if err := narrow(byte(sentRecord), byte(endOfRecords)); !errors.Is(err, errDamaged) {
		t.Errorf("without a length: %v", err)
	}
}
