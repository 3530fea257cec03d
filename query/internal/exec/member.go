package exec

import (
	"errors"
	"time"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/operator"
	"github.com/weir-stream/weir/internal/wire"
)

// A request to an instance is a run of steps, each of which starts with its kind.
// Every request but an answer ends in one doneReply.
const (
	pushRequest       byte = 1 + iota // input:1 batch
	advanceRequest                    // input:1 progress; it ends its request
	checkpointRequest                 // nothing
	restoreRequest                    // length delta
	takeOverRequest                   // the clock; the last delta follows it
	coverAnswer                       // coverage
)

// A reply starts with its kind.
const (
	rowsReply     byte = 1 + iota // batch
	coverQuestion                 // span weight
	deltaReply                    // delta
	doneReply                     // late missed nanoseconds bytes changed needs progress
)

const (
	// Rows are sent once there are requestBytes of them, while less than windowBytes are under way.
	requestBytes = 32 << 10
	windowBytes  = 4 << 20
	// readAheadBytes is the output that is taken from a line before its turn, to get at the questions behind it.
	readAheadBytes = 4 << 20
)

var errBadMessage = errors.New("a message between a query and an instance of its operator is malformed")

// member is the home's view of an instance.
type member struct {
	operator.Placement
	// local is the instance, if it is on this node. It is touched only to restore it, before any request.
	local *instance

	rows    []int32
	request []byte
	// underWay has the size of each request that is not done.
	underWay      []int
	underWayBytes int

	// output waits to be decoded into batch, of which row is the next. places
	// says where in a merged batch the rows from there on are about to go.
	output      [][]byte
	outputBytes int
	batch       *batch.Batch
	decoded     bool
	row         int32
	places      []int32

	// These are as of the last request that is done.
	bytes, changed, needs int
	progress              operator.Progress
	delta                 []byte
}

func (m *member) idle() bool      { return len(m.underWay) == 0 }
func (m *member) hasRoom() bool   { return m.underWayBytes < windowBytes }
func (m *member) hasOutput() bool { return m.decoded || len(m.output) > 0 }

func (m *member) flush() {
	if size := len(m.request); size > 0 {
		m.underWay, m.underWayBytes = append(m.underWay, size), m.underWayBytes+size
		m.Line.Send(m.request)
		if m.request = nil; size >= requestBytes {
			m.request = make([]byte, 0, min(size+size/4, 8*requestBytes))
		}
	}
}

// listen takes the replies that have come.
func (m *member) listen(s *stage) error {
	for m.outputBytes < readAheadBytes {
		reply, err := m.Line.Receive()
		if reply == nil {
			return err
		}
		r := wire.NewReader(reply)
		switch kind := r.Byte(); {
		case m.idle():
			r.Fail()
		case kind == rowsReply:
			m.output, m.outputBytes = append(m.output, reply[1:]), m.outputBytes+r.Len()
		case kind == coverQuestion:
			m.answer(r, s.home.env)
		case kind == deltaReply:
			m.delta = reply[1:]
		case kind == doneReply:
			env := s.home.env
			env.Late, env.Missed, s.useful = env.Late+readAmount(r), env.Missed+readAmount(r), s.useful+time.Duration(readAmount(r))
			m.bytes, m.changed, m.needs, m.progress = int(readAmount(r)), int(readAmount(r)), int(readAmount(r)), readProgress(r)
			m.underWayBytes -= m.underWay[0]
			m.underWay = dropFirst(m.underWay)
		default:
			r.Fail()
		}
		if r.Err() != nil {
			return errBadMessage
		}
	}
	return nil
}

// answer tells an instance, which is in an Advance, what the home's Cover gives.
func (m *member) answer(question *wire.Reader, env *operator.Env) {
	probe := batch.Batch{Span: batch.Span{Start: batch.Time(question.Int()), End: batch.Time(question.Int())}, Weight: question.Float()}
	c := operator.Coverage{SIC: 1, Kept: 1, LeastKeep: 1}
	if question.Err() == nil && env.Cover != nil {
		c = env.Cover(&probe)
	}
	to := wire.AppendFloat(wire.AppendFloat(wire.AppendFloat([]byte{coverAnswer}, c.SIC), c.Kept), c.LeastKeep)
	to = wire.AppendUint(wire.AppendBool(to, c.Skipped), uint64(len(c.Missing)))
	for _, site := range c.Missing {
		to = wire.AppendText(to, site)
	}
	m.Line.Send(to)
}

func readCoverage(r *wire.Reader) operator.Coverage {
	if r.Byte() != coverAnswer {
		r.Fail()
	}
	c := operator.Coverage{SIC: r.Float(), Kept: r.Float(), LeastKeep: r.Float(), Skipped: r.Bool()}
	for range r.Count() {
		c.Missing = append(c.Missing, r.Text())
	}
	return c
}

func readAmount(r *wire.Reader) int64 {
	n := r.Uint()
	if n > 1<<50 {
		r.Fail()
		return 0
	}
	return int64(n)
}

func appendProgress(to []byte, p operator.Progress) []byte {
	return wire.AppendBool(wire.AppendInt(wire.AppendInt(to, int64(p.Watermark)), int64(p.Now)), p.Flush)
}

func readProgress(r *wire.Reader) operator.Progress {
	return operator.Progress{Watermark: batch.Time(r.Int()), Now: batch.Time(r.Int()), Flush: r.Bool()}
}
