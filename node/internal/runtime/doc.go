// Package runtime runs fragments. It opens no socket and no store: the site
// connects the two ends of each edge, directly or through a link.
//
// At a table, a feed reads blocks and decodes each one once, in the rows and
// columns that its cursors keep. A Cursor is one query's reading of that table:
// it pushes its sample through its fragment and sends the output down an edge,
// followed by a marker with its watermark and ledger. At the query's home, an
// Inlet receives each edge, and the Query merges them and writes results.
//
// Guarantees:
//   - An edge is ordered, and bounded by credit. Markers are never shed.
//   - An edge that cannot keep up is overload too, and lowers its cursor's keep rate.
//   - For every cursor, offered = kept + shed. Input that can wait, and queries
//     with shedding off, are slowed down instead of shed.
//   - A window is written once, and never in part because a query was stopped.
//   - A query that fails, or whose output blocks, affects no other, unless they
//     share standard input.
//   - The whole process is held to its CPU budget.
//
// On a node, a cursor's output ends at cuts, which its Outlet keeps until the home
// has saved them, and a query's results leave only with a checkpoint. So after
// any crash, results are those of some run without one. A feed that is too much
// for its node sends blocks to a Sibling, and gets back their output.
//
// All exported methods are safe for concurrent use.
package runtime
