// Package query turns SQL into plans, and plans into running operators.
//
// A program of your own needs only Error, and the package query/op. The rest is
// how weir's nodes reach the engine, and takes or gives types that are internal.
//
// Parse, Statement.Plan and Explain do no I/O of their own and keep no state, so any
// number of goroutines may call them. Every fault in SQL is an *Error, which has a
// place. The Compile functions check the plans that they are given, which may come
// from peers, and their operators each serve one goroutine at a time.
package query
