package state

import "github.com/weir-stream/weir/internal/batch"

// Timers is a priority queue of values, the earliest first.
type Timers[T any] struct{ heap []timer[T] }

type timer[T any] struct {
	at    batch.Time
	value T
}

// Len returns the number of values.
func (q *Timers[T]) Len() int { return len(q.heap) }

// Due reports whether a value's time is at or before limit.
func (q *Timers[T]) Due(limit batch.Time) bool { return len(q.heap) > 0 && q.heap[0].at <= limit }

// Push adds a value.
func (q *Timers[T]) Push(at batch.Time, value T) {
	q.heap = append(q.heap, timer[T]{})
	i := len(q.heap) - 1
	for ; i > 0 && q.heap[(i-1)/2].at > at; i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = timer[T]{at, value}
}

// Pop removes the earliest value.
func (q *Timers[T]) Pop() (batch.Time, T) {
	n := len(q.heap) - 1
	first, last := q.heap[0], q.heap[n]
	i := 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && q.heap[child+1].at < q.heap[child].at {
			child++
		}
		if q.heap[child].at >= last.at {
			break
		}
		q.heap[i] = q.heap[child]
	}
	q.heap[i] = last
	q.heap[n] = timer[T]{}
	q.heap = q.heap[:n]
	return first.at, first.value
}

// Next returns the earliest time. There must be one.
func (q *Timers[T]) Next() batch.Time { return q.heap[0].at }
