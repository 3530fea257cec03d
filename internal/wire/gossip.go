package wire

// Gossiped reports whether a query's report goes on its home's topic, which all
// the home's hosts receive, rather than straight to the query's own hosts. It does
// if at least half of them need it. What a node receives then grows with the
// queries that it takes part in, and a fleet-wide query is still sent only once.
func Gossiped(queryHosts, homeHosts int) bool { return queryHosts > 0 && 2*queryHosts >= homeHosts }
