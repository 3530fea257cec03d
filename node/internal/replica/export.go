package replica

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/weir-stream/weir/internal/shard"
)

// exportPatience is how long either end of an export waits for the other.
const exportPatience = time.Minute

var errNotOpen = errors.New("it is moving between nodes: try again")

// Export visits a unit's keys in order, as they were at one moment, on whichever
// node owns it. It waits a few seconds for a unit that is moving, and fails if
// the owner goes away part of the way through.
func (k *Keeper) Export(ctx context.Context, name string, visit func(key, value []byte) error) error {
	k.follow()
	for began := time.Now(); ; {
		var err error
		switch role, ok := k.Role(name); {
		case !ok:
			err = errors.New("there is no such unit")
		case role.Err != nil:
			err = role.Err
		case role.Owner == k.node:
			err = k.exportLocal(ctx, name, visit)
		default:
			err = k.exportFrom(ctx, role.Owner, name, visit)
		}
		if err == nil {
			return nil
		}
		if !errors.Is(err, errNotOpen) || time.Since(began) > catalogPatience || ctx.Err() != nil || !k.pause(tick) {
			return fmt.Errorf("read the unit %s: %w", name, cmp.Or(ctx.Err(), err))
		}
	}
}

func (k *Keeper) exportLocal(ctx context.Context, name string, visit func(key, value []byte) error) error {
	role, _ := k.Role(name)
	l, ok := role.Shard.(*lease)
	if !ok {
		return errNotOpen
	}
	// A scan sees one moment, so the lease need only have lasted until it began.
	var stopped error
	begun := false
	err := l.local.Scan(firstKey, endKey, func(key, value []byte) bool {
		if begun = begun || !l.ended.Load(); !begun {
			return false
		}
		if stopped = ctx.Err(); stopped == nil {
			stopped = visit(key, value)
		}
		return stopped == nil
	})
	if !begun && l.ended.Load() {
		return errNotOpen
	}
	return cmp.Or(stopped, err)
}

func (k *Keeper) exportFrom(ctx context.Context, node, name string, visit func(key, value []byte) error) error {
	conn, err := k.dial(ctx, node, forExport)
	if err != nil {
		return fmt.Errorf("%w (%w)", errNotOpen, err)
	}
	defer hangUp(conn)
	defer closeWith(ctx, conn)()
	if err := writeMessage(conn, message{kind: msgExport, unit: name}); err != nil {
		return err
	}
	for d := newDecoder(bufio.NewReader(patient{conn})); ; {
		msg, err := d.next()
		switch {
		case err != nil:
			return fmt.Errorf("the node %s stopped sending it: %w", node, err)
		case msg.kind == msgLanded:
			return nil
		case msg.kind == msgRefused:
			return errNotOpen
		case msg.kind != msgEntries:
			return fmt.Errorf("on the node %s: %s", node, msg.text)
		}
		for _, w := range msg.batch {
			if err := visit(w.Key, w.Value); err != nil {
				return err
			}
		}
	}
}

func (k *Keeper) serveExport(conn net.Conn) {
	defer closeWith(k.ctx, conn)()
	request, err := newDecoder(patient{conn}).next()
	if err != nil || request.kind != msgExport {
		return
	}
	var entries shard.Batch
	size := 0
	flush := func() error {
		msg := message{kind: msgEntries, batch: entries}
		entries, size = nil, 0
		return writeMessage(conn, msg)
	}
	err = k.exportLocal(k.ctx, request.unit, func(key, value []byte) error {
		entries.Put(key, value)
		if size += len(key) + len(value); size < frameBytes {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	last := message{kind: msgLanded}
	if errors.Is(err, errNotOpen) {
		last.kind = msgRefused
	} else if err != nil {
		last = message{kind: msgBroken, text: err.Error()}
	}
	if writeMessage(conn, last) == nil {
		// Hanging up first could discard what is still on its way.
		_, _ = patient{conn}.Read(make([]byte, 1))
	}
}

// patient gives each read a deadline.
type patient struct{ net.Conn }

func (p patient) Read(into []byte) (int, error) {
	if err := p.SetReadDeadline(time.Now().Add(exportPatience)); err != nil {
		return 0, err
	}
	return p.Conn.Read(into)
}

func writeMessage(conn net.Conn, msg message) error {
	var frame []byte
	for offset, last := 0, false; !last; {
		frame, last = appendFrame(frame[:0], &msg, &offset)
		if err := conn.SetWriteDeadline(time.Now().Add(exportPatience)); err != nil {
			return err
		}
		if _, err := conn.Write(frame); err != nil {
			return err
		}
	}
	return nil
}
