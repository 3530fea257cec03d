//go:build duplicates

package runtime

// This build repeats rows after a fault, to show that the fault test can fail.
const deduplicates = false
