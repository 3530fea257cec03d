// Package scaling decides how many nodes a site should have, and how many
// instances each operator.
//
// The package is pure: it has no clock, socket, goroutine or disk, so the node
// and the simulator drive the same code. A [Policy] is not safe for concurrent
// use, and its memory is bounded.
//
// # Driving a policy
//
// The site's leader has one Policy. About once a second it calls Decide with an
// [Observation], and then starts or stops nodes until those that serve and those
// that boot add up to [Decision].Nodes. A policy counts from what it observes
// and not from what it asked for, so a node may fail to start, or be added by
// hand. A new leader starts with a new Policy, which gives no node back until it
// has watched the load for a while, and counts node-hours from zero.
//
// A decision is always within the [Limits]. An observation with a figure that
// is negative, infinite or not a number is ignored.
package scaling
