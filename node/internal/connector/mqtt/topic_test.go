package mqtt

import (
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weir-stream/weir/internal/batch"
)

// The first cases are those of section 4.7 of the MQTT 5 standard.
func TestMatches(t *testing.T) {
	for _, c := range []struct {
		filter, topic string
		want          bool
	}{
		{"sport/tennis/#", "sport/tennis", true},
		{"sport/tennis/#", "sport/tennis/a/b", true},
		{"sport/+", "sport", false},
		{"sport/+", "sport/", true},
		{"sport/+", "sport/a/b", false},
		{"+/+", "/finance", true},
		{"+", "/finance", false},
		{"a/b", "a/B", false},
		{"$share/group/a/+", "a/b", true},
		{"$queue/a/+", "a/b", true},
		{"$queue/a/+", "$queue/a/b", true},
	} {
		if matches(c.filter, c.topic) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func FuzzAValueStaysInItsLevel(f *testing.F) {
	for _, value := range []string{"", "plain é", "$SYS/+/#", "%2F\x00\u0085\uffff", "\xff"} {
		f.Add(value)
	}
	template, err := ParseTemplate("{v}/end", func(string) (int, error) { return 0, nil })
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, value string) {
		topic := string(template.append(nil, &batch.Batch{Columns: []*batch.Vector{{Type: batch.Text, Texts: []string{value}}}}, 0))
		level, _ := strings.CutSuffix(topic, "/end")
		if back, err := url.PathUnescape(level); err != nil || back != value ||
			strings.ContainsAny(level, "/+#$") || strings.ContainsFunc(level, forbidden) || !utf8.ValidString(level) {
			t.Fatalf("%q gives %q", value, topic)
		}
	})
}
