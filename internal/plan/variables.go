package plan

import (
	"fmt"
	"strings"
)

// Expand returns the option's value with each ${NAME} replaced. A nil lookup
// knows no names. The error is an *OptionError.
func (o Option) Expand(lookup func(name string) (string, bool)) (string, error) {
	for expanded, rest := "", o.Value; ; {
		before, inside, opened := strings.Cut(rest, "${")
		name, after, closed := strings.Cut(inside, "}")
		if !opened || !closed || name == "" {
			return expanded + rest, nil
		}
		value, found := "", false
		if lookup != nil {
			value, found = lookup(name)
		}
		if !found {
			return "", &OptionError{Key: o.Key, Message: fmt.Sprintf("option %s uses ${%s}, which is not set in the environment", o.Key, name)}
		}
		expanded, rest = expanded+before+value, after
	}
}
