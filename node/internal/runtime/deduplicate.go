//go:build !duplicates

package runtime

// deduplicates has an edge go on from where its home is, and not from the start of its backlog.
const deduplicates = true
