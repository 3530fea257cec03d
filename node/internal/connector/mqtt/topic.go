package mqtt

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
	"github.com/weir-stream/weir/internal/format"
	"github.com/weir-stream/weir/node/internal/connector/remote"
)

const mostTopicBytes = 1<<16 - 1

// forbidden reports whether a broker may close the connection over a character in a topic.
func forbidden(r rune) bool {
	return unicode.IsControl(r) || r == utf8.RuneError || unicode.Is(unicode.Noncharacter_Code_Point, r)
}

// CheckFilter reports why a topic filter cannot be subscribed to.
func CheckFilter(filter string) error {
	if filter == "" || len(filter) > mostTopicBytes || strings.ContainsFunc(filter, forbidden) {
		return fmt.Errorf("%s is not a topic", format.Quote(filter))
	}
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if strings.ContainsAny(level, "+#") && level != "+" && (level != "#" || i < len(levels)-1) {
			return fmt.Errorf("in topic %s, + and # must each be a whole level, and # the last, as in 'plant/+/sensors/#'", format.Quote(filter))
		}
	}
	return nil
}

// matches reports whether a topic is one that a filter asks for.
func matches(filter, topic string) bool {
	if shared, found := strings.CutPrefix(filter, "$share/"); found {
		_, filter, _ = strings.Cut(shared, "/")
	} else if !strings.HasPrefix(topic, "$") {
		// These are EMQX's, which like $share are no part of the topic.
		filter = strings.TrimPrefix(strings.TrimPrefix(filter, "$queue/"), "$exclusive/")
	}
	for {
		want, filterRest, moreWanted := strings.Cut(filter, "/")
		level, topicRest, more := strings.Cut(topic, "/")
		switch {
		case want == "#":
			return true
		case want != "+" && want != level:
			return false
		case !moreWanted || !more:
			return moreWanted == more || filterRest == "#"
		}
		filter, topic = filterRest, topicRest
	}
}

// Template makes a topic for each row.
type Template struct {
	// texts has one more entry than columns, whose values go between them.
	texts   []string
	columns []int
	value   []byte
}

// ParseTemplate reads a topic in which {name} stands for a column, whose index find gives.
func ParseTemplate(topic string, find func(name string) (int, error)) (*Template, error) {
	if strings.ContainsAny(topic, "+#") {
		return nil, errors.New("its topic has a wildcard; name one topic, in which {column} stands for a value")
	}
	t := new(Template)
	for {
		before, inside, opened := strings.Cut(topic, "{")
		if t.texts = append(t.texts, before); !opened {
			return t, nil
		}
		name, after, closed := strings.Cut(inside, "}")
		if !closed {
			return nil, errors.New("a { in its topic is never closed")
		}
		column, err := find(name)
		if err != nil {
			return nil, err
		}
		t.columns, topic = append(t.columns, column), after
	}
}

// append writes %XX for whatever would let a value be more than text within its level.
func (t *Template) append(to []byte, b *batch.Batch, row int) []byte {
	const hex = "0123456789ABCDEF"
	for i, column := range t.columns {
		if t.value = append(t.value[:0], "null"...); !remote.IsNull(b.Columns[column], row) {
			t.value = remote.AppendPlain(t.value[:0], b.Columns[column], row)
		}
		to = append(to, t.texts[i]...)
		for rest := t.value; len(rest) > 0; {
			r, size := utf8.DecodeRune(rest)
			if strings.ContainsRune("/+#$%", r) || forbidden(r) {
				for _, c := range rest[:size] {
					to = append(to, '%', hex[c>>4], hex[c&15])
				}
			} else {
				to = append(to, rest[:size]...)
			}
			rest = rest[size:]
		}
	}
	return append(to, t.texts[len(t.columns)]...)
}
