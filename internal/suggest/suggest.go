// Package suggest finds the name that a user most likely meant.
package suggest

import (
	"fmt"
	"strings"
)

// longestName bounds the work that one mistyped name can cause.
const longestName = 128

// Nearest returns the known name closest to name, ignoring letter case, and
// whether it is close enough to be a likely slip.
func Nearest(name string, known []string) (nearest string, likely bool) {
	typed := fold(name)
	least := -1
	for _, candidate := range known {
		if d := distance(typed, fold(candidate)); least < 0 || d < least {
			nearest, least = candidate, d
		}
	}
	return nearest, least >= 0 && least <= min(max(1, len(typed)/3), len(typed)-1)
}

// Hint returns `; did you mean "x"?`, or nothing if no known name is close.
func Hint(name string, known []string) string {
	if nearest, likely := Nearest(name, known); likely {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

func fold(name string) []rune {
	runes := []rune(strings.ToLower(name))
	return runes[:min(len(runes), longestName)]
}

// distance counts insertions, deletions, changes and swaps of neighbours.
func distance(a, b []rune) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := 1; i <= len(a); i++ {
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := last[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, last[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
