package connector

import (
	"encoding/base64"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/plan"
)

// A value shorter than this is hidden only as a whole word, since it turns up in others by chance.
const shortValue = 6

// veil puts ${NAME} back wherever a message has its value. Its entries are longest first.
type veil []veiled

type veiled struct{ value, written string }

// add covers a value in the spellings that libraries give it in their errors.
func (v *veil) add(name, value string) {
	if strings.TrimSpace(value) == "" {
		return
	}
	for _, part := range append(credentialsIn(plan.Option{Value: value}), value) {
		unescaped, _ := url.PathUnescape(part)
		for _, spelling := range []string{
			part, escaped(part), strings.ToLower(part), escaped(strings.ToLower(part)), strings.TrimSpace(part), filepath.Clean(part),
			url.QueryEscape(part), url.PathEscape(part), unescaped, base64.StdEncoding.EncodeToString([]byte(part)),
		} {
			if entry := (veiled{spelling, "${" + name + "}"}); spelling != "" && spelling != "." && !slices.Contains(*v, entry) {
				*v = append(*v, entry)
			}
		}
	}
	slices.SortStableFunc(*v, func(a, b veiled) int { return len(b.value) - len(a.value) })
}

// escaped returns text as %q gives it, without the quotes.
func escaped(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func (v veil) text(message string) string {
	if len(v) == 0 {
		return message
	}
	var shown strings.Builder
next:
	for at := 0; at < len(message); {
		// A message may have been through here before.
		for _, entry := range v {
			if strings.HasPrefix(message[at:], entry.written) {
				shown.WriteString(entry.written)
				at += len(entry.written)
				continue next
			}
		}
		for _, entry := range v {
			if length := entry.matchAt(message, at); length > 0 {
				shown.WriteString(entry.written)
				at += length
				continue next
			}
		}
		shown.WriteByte(message[at])
		at++
	}
	return shown.String()
}

// matchAt returns how much of the value a message has at a place: all, the part before a quote that was cut short, or none.
func (v veiled) matchAt(message string, at int) int {
	rest, same := message[at:], 0
	for same < min(len(rest), len(v.value)) && rest[same] == v.value[same] {
		same++
	}
	if same == len(v.value) {
		before, _ := utf8.DecodeLastRuneInString(message[:at])
		after, _ := utf8.DecodeRuneInString(rest[same:])
		if same < shortValue && (inWord(before) || inWord(after)) {
			return 0
		}
		return same
	}
	if strings.HasPrefix(rest[same:], `"...`) {
		return same
	}
	return 0
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// veiledError has the message to show, and unwraps to the one not to.
type veiledError struct {
	message string
	cause   error
}

func (e *veiledError) Error() string { return e.message }
func (e *veiledError) Unwrap() error { return e.cause }

func (v veil) error(err error) error {
	if err == nil || len(v) == 0 {
		return err
	}
	if message := v.text(err.Error()); message != err.Error() {
		return &veiledError{message, err}
	}
	return err
}

func (v veil) warnings(warn func(string)) func(string) {
	if warn == nil || len(v) == 0 {
		return warn
	}
	return func(message string) { warn(v.text(message)) }
}
