// Package shedding decides what an overloaded node keeps. Every 250 ms the node
// describes its load in a [Round], and its [Policy] sets the keep rate of each [Point].
//
// The package is pure: it has no clock, socket, goroutine or disk, so the node
// and the simulator drive the same code. Only [Register], [NewPolicy] and
// [Policies] are safe for concurrent use.
//
// # Writing a policy
//
// Implement [Policy], and [Register] it before a node or an experiment starts.
// Decide sets the Keep of every point, so that [Round.Load] is within Capacity.
// [Query.Others] tells it what the rest of the federation gives a query, and
// [Round.Floors] what each point is owed.
//
// Tables, queries and points may come, go and change places between rounds, so
// an index means nothing in the next. A point's Keep and Memo are carried over,
// and are zero for a new one. To test a policy, fill a Round and call [Round.Step].
//
// # Guests
//
// With [Round.Guests], Step holds each of them, and all together, to [Caps] while
// others want the capacity. It does so by lowering ceilings around Decide, so a
// policy need know nothing of it, and no report or option of a guest can undo it.
package shedding
