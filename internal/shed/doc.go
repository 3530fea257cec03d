// Package shed holds what the node and the simulator need to drive package
// shedding, and a policy does not: the [Sampler], which turns a keep [Rate] into
// rows, and the encoding and [History] of what sites tell each other. It is as
// pure as that package, and nothing in it is safe for concurrent use.
//
// # Driving a policy
//
// A node has one policy and one [shedding.Round], and numbers its rounds from 1.
// For each query that reads here it keeps a [History]. Every 250 ms it does this:
//
//  1. Fill the Round. Carry each point's Keep and Memo over from the last
//     round; both are zero for a new point. Tables, queries and points may come,
//     go and change places between rounds.
//  2. For each query, call [History.Recall] with the latest report from its
//     home and the number of this node's round that the home had last heard.
//  3. Call [shedding.Round.Step], and apply RateOf(Keep) at each point.
//  4. For each query, call [History.Record] with its Part. Send each home one
//     message: this round's number, and the parts of that home's queries.
//
// Every 250 ms a home sums, with [shedding.Report.Add], the latest part from each host
// of each of its queries. It leaves out a host that has been silent for [MaxAge]
// rounds, whose sources so count 0. It sends each host the reports of its
// queries, and the number of its round whose parts they include. A home that
// is also a host treats itself like any other, without the network.
//
// The echoed round number tells a host how old a report is without a shared
// clock, and which share of it is its own, so that it never reacts twice to a
// gap that it has already closed. Any message may be lost; drop one that is
// older than the last. Without reports a node levels on what it knows locally.
// The encodings carry no version: the protocol that holds them does.
package shed
