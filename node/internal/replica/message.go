package replica

import (
	"encoding/binary"
	"io"

	"github.com/weir-stream/weir/internal/shard"
	"github.com/weir-stream/weir/internal/wire"
)

const (
	protocolVersion = 1
	// A message is cut into frames of about frameBytes. None may exceed maxFrame.
	frameBytes = 64 << 10
	maxFrame   = 2 * frameBytes
	maxText    = 1 << 10
	// maxPartial is how many units may have a message half sent on one stream.
	maxPartial = 1 << 16
)

type messageKind uint8

const (
	// From an owner.
	msgAttach messageKind = iota // epoch, and the pairing as number
	msgCommit                    // epoch, number, batch
	msgSurvey                    // the first key as text
	msgRepair                    // batch

	// From a backup.
	msgAttached // the stamp as epoch and number
	msgLanded   // number
	msgListing  // keys and fingerprints as batch, and their end as text
	msgRefused  // no such pairing or session is known, perhaps not yet
	msgBroken   // the cause as text
	msgRoom     // why the store has no room as text, or none

	// On a stream of its own, answered by any msgEntries and then msgLanded or msgBroken.
	msgExport
	msgEntries // batch

	messageKinds
)

type message struct {
	kind                   messageKind
	unit                   string
	session, epoch, number uint64
	text                   string
	batch                  shard.Batch
}

// continued is the Op of a piece that adds to the value before it.
const continued = shard.DeleteRange + 1

// appendFrame appends the next frame of msg, and reports whether it is the last.
// It takes what it has sent off msg.batch, but for offset bytes of the first
// value, and leaves the batch's writes untouched.
//
// A frame is its length in four bytes, whether it is the last, the message's
// fields, and pieces of its batch. An empty frame is a heartbeat.
func appendFrame(to []byte, msg *message, offset *int) (_ []byte, last bool) {
	start := len(to)
	to = wire.AppendText(append(to, 0, 0, 0, 0, 0, byte(msg.kind)), msg.unit)
	to = wire.AppendUint(wire.AppendUint(wire.AppendUint(to, msg.session), msg.epoch), msg.number)
	to = wire.AppendText(to, msg.text[:min(len(msg.text), maxText)])
	for len(msg.batch) > 0 && len(to)-start < frameBytes {
		w := msg.batch[0]
		if *offset > 0 {
			w = shard.Write{Op: continued, Value: w.Value[*offset:]}
		}
		piece := w.Value[:min(len(w.Value), frameBytes-(len(to)-start))]
		to = append(wire.AppendUint(append(to, byte(w.Op)), uint64(len(w.Key))), w.Key...)
		to = append(wire.AppendUint(to, uint64(len(piece))), piece...)
		if *offset += len(piece); len(piece) == len(w.Value) {
			msg.batch, *offset = msg.batch[1:], 0
		}
	}
	binary.LittleEndian.PutUint32(to[start:], uint32(len(to)-start-4))
	if len(msg.batch) == 0 {
		to[start+4] = 1
	}
	return to, len(msg.batch) == 0
}

// decoder puts messages together from frames. Those of different units may alternate.
type decoder struct {
	from    io.Reader
	partial map[string]shard.Batch
}

func newDecoder(from io.Reader) *decoder { return &decoder{from, map[string]shard.Batch{}} }

func (d *decoder) next() (message, error) {
	for {
		var length [4]byte
		if _, err := io.ReadFull(d.from, length[:]); err != nil {
			return message{}, err
		}
		size := binary.LittleEndian.Uint32(length[:])
		if size == 0 {
			continue
		}
		if size > maxFrame || len(d.partial) > maxPartial {
			return message{}, wire.ErrMalformed
		}
		frame := make([]byte, size)
		if _, err := io.ReadFull(d.from, frame); err != nil {
			return message{}, err
		}
		if msg, last, err := d.add(frame); last || err != nil {
			return msg, err
		}
	}
}

func (d *decoder) add(frame []byte) (msg message, last bool, err error) {
	r := wire.NewReader(frame)
	last = r.Bool()
	msg = message{kind: messageKind(r.Byte()), unit: r.Text(), session: r.Uint(), epoch: r.Uint(), number: r.Uint(), text: r.Text()}
	if msg.kind >= messageKinds || len(msg.text) > maxText || len(msg.unit) > maxText {
		r.Fail()
	}
	batch := d.partial[msg.unit]
	for r.Len() > 0 {
		switch w := (shard.Write{Op: shard.Op(r.Byte()), Key: r.Take(r.Count()), Value: r.Take(r.Count())}); {
		case w.Op < continued && len(w.Key) <= maxText:
			batch = append(batch, w)
		case w.Op == continued && len(batch) > 0:
			batch[len(batch)-1].Value = append(batch[len(batch)-1].Value, w.Value...)
		default:
			r.Fail()
		}
	}
	if last {
		delete(d.partial, msg.unit)
		msg.batch = batch
	} else {
		d.partial[msg.unit] = batch
	}
	return msg, last, r.Err()
}
