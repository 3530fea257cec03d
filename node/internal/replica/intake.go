package replica

// intake is a backup's end of a session. A unit has one at a time, and what
// belongs to any other is refused.
type intake struct {
	seat
	epoch   uint64
	pipe    *pipe
	unit    string
	session uint64
}

func (in *intake) send(msg message) {
	msg.unit, msg.session = in.unit, in.session
	in.pipe.send(msg)
}

// asked handles a message from a node that takes itself for a unit's owner.
func (k *Keeper) asked(node string, from *pipe, msg message) {
	u := k.units[msg.unit]
	switch {
	case u == nil:
	case msg.kind == msgAttach:
		in := &intake{seat{k.node, msg.number}, msg.epoch, from, msg.unit, msg.session}
		if k.active && u.owner == node && u.epoch == in.epoch && (in.seat == u.backup || in.seat == u.next) && k.attach(u, in) {
			return
		}
	case u.intake != nil && u.intake.pipe == from && u.intake.session == msg.session:
		k.take(u, msg)
		return
	}
	from.send(message{kind: msgRefused, unit: msg.unit, session: msg.session})
}

// attach reports whether the owner will get an answer.
func (k *Keeper) attach(u *unit, in *intake) bool {
	if u.spoiled != nil && !k.worthless(u) {
		in.send(message{kind: msgBroken, text: u.spoiled.Error()})
		return true
	}
	if u.spoiled != nil || u.disk == nil {
		return false
	}
	u.intake = in
	u.disk.whenQuiet(func() {
		if u.intake == in {
			in.send(message{kind: msgAttached, epoch: u.disk.stamp.epoch, number: u.disk.stamp.number})
		}
	})
	return true
}

func (k *Keeper) take(u *unit, msg message) {
	in := u.intake
	switch {
	case msg.kind == msgCommit:
		number := msg.number
		k.write(u, u.disk.stamped(msg.batch, stamp{in.epoch, number}), func() {
			if u.intake == in {
				in.send(message{kind: msgLanded, number: number})
			}
			if u.copy != nil {
				for _, w := range k.watchers[u.name] {
					k.call(w.applied)
				}
			}
		})
	case msg.kind == msgRepair && in.seat == u.next:
		k.write(u, msg.batch, func() {})
	case msg.kind == msgSurvey:
		u.disk.whenQuiet(func() {
			if local := u.disk; u.intake == in {
				k.spawn(func() { k.answerSurvey(u, in, local, []byte(msg.text)) })
			}
		})
	}
}

func (k *Keeper) answerSurvey(u *unit, in *intake, local *disk, from []byte) {
	listing, until, err := list(local.shard, from)
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case u.intake != in:
	case err != nil:
		k.spoil(u, err)
	default:
		in.send(message{kind: msgListing, text: string(until), batch: listing})
	}
}

// resign asks the owner to do without this copy.
func (u *unit) resign(cause error) {
	if u.intake != nil {
		u.intake.send(message{kind: msgBroken, text: cause.Error()})
		u.intake = nil
	}
}

func (k *Keeper) newCopy(u *unit) *reader {
	r := &reader{from: u.disk.shard}
	r.damaged = func(err error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if u.copy == r {
			k.spoil(u, err)
		}
	}
	return r
}
