package format

import (
	"errors"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-stream/weir/internal/batch"
)

func show(t batch.Time) string { return t.Std().Format(time.RFC3339Nano) }

func TestParseTime(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2026-01-15T00:00:00Z": {"2026-01-15", " 2026/1/15 ", "15.01.2026", "1/15/26", "15-Jan-26", "January 15th, 2026", "2026-01-14T24:00:00Z"},
		"2026-01-15T22:05:00Z": {
			"2026-01-15 22:05", "2026-01-15t23:05:00+01", "20260115T220500Z", "15/01/2026 10:05 p.m.", "1/15/2026, 10:05:00\u202fPM",
			"Thu, 15 Jan 2026 22:05:00 GMT", "15/Jan/2026:17:05:00 -0500", "Thu Jan 15 22:05:00 UTC 2026",
			"2026-01-15 23:05:00 +0100 CET", "2026-01-15T23:05+01:00[Europe/Paris]", "Thu Jan 15 2026 23:05:00 GMT+0100 (Central European Time)",
		},
		"2026-01-15T00:30:00.123456Z": {"2026-01-15T00:30:00.123456789Z", "2026-01-15 00:30:00,123456", "15 Jan 2026 12:30:00.123456 AM"},
	} {
		for _, text := range spellings {
			if got, err := new(TimeParser).Parse(text); err != nil || show(got) != want {
				t.Errorf("%q: got %s, %v", text, show(got), err)
			}
		}
	}
	for want, spellings := range map[error][]string{
		ErrNotTime:       {"", "2026", "1768471200", "soon", "Jan 15", "Jan 2026", "2026-01-15 10", "2026-01-15-10", "2026-01-15 13:00 PM", "2026-01-15 10:00:00 +25:00"},
		ErrAmbiguousDate: {"03/04/2026", "03-04-2026 10:00", "25/12/26"},
		ErrTimeRange:     {"2026-02-29", "2026-13-01", "2026-01-15 25:00", "0001-01-01T00:00:00+01:00"},
		ErrZoneName:      {"2026-01-15 10:00 IST"},
	} {
		for _, text := range spellings {
			if got, err := new(TimeParser).Parse(text); !errors.Is(err, want) {
				t.Errorf("%q: got %s, %v; want %v", text, show(got), err, want)
			}
		}
	}
}

func TestTimesAgreeWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		day := int64(batch.Day)
		instant := batch.Time(rapid.Int64Range(int64(batch.FirstTimestamp)+day, int64(batch.LastTimestamp)-day).Draw(t, "time"))
		if got, want := string(AppendTime(nil, instant)), instant.Std().Format("2006-01-02T15:04:05.000Z"); got != want {
			t.Fatalf("wrote %s, want %s", got, want)
		}
		zone := time.FixedZone("", 60*rapid.IntRange(-14*60, 14*60).Draw(t, "offset"))
		text := instant.Std().In(zone).Format(time.RFC3339Nano)
		if got, err := new(TimeParser).Parse(text); err != nil || got != instant {
			t.Fatalf("read %s as %s, %v", text, show(got), err)
		}
	})
}

func TestASkippedTimeGoesForward(t *testing.T) {
	for _, c := range []struct{ zone, text, want string }{
		{"America/Sao_Paulo", "2018-11-04", "2018-11-04T03:00:00Z"},
		{"America/New_York", "2026-03-08 02:30", "2026-03-08T07:30:00Z"},
		{"Europe/Berlin", "2026-03-29 02:30", "2026-03-29T01:30:00Z"},
		{"Europe/Berlin", "2026-03-29 01:30", "2026-03-29T00:30:00Z"},
	} {
		zone, err := LoadZone(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := (&TimeParser{Zone: zone}).Parse(c.text); err != nil || show(got) != c.want {
			t.Errorf("%s in %s: got %s, %v", c.text, c.zone, show(got), err)
		}
	}
}

func TestTimePatterns(t *testing.T) {
	for pattern, text := range map[string]string{
		"dd/MM/yyyy HH:mm":             "03/04/2026 15:30",
		"M/d/yy h:mm a":                "4/3/26 3:30 PM",
		"yyyy-MM-dd a h:mm":            "2026-04-03 PM 3:30",
		"yyyyMMddHHmmss":               "20260403153000",
		"yyyy-MM-dd'T'HH:mm:ss.SSSXXX": "2026-04-03T17:30:00.000+02:00",
		"EEE d MMMM yyyy 'at' HH:mm":   "Fri 3 April 2026 at 15:30",
		"%d.%m.%Y %T":                  "03.04.2026 15:30:00",
		"%Y/%j %I%M%p":                 "2026/093 0330pm",
		"epoch_s":                      "1775230200.0",
		"epoch_us":                     "1775230200000000",
		"excel":                        "46115.6458333333",
	} {
		compiled, err := CompileTimePattern(pattern)
		if err != nil {
			t.Fatalf("%s: %v", pattern, err)
		}
		parser := TimeParser{Pattern: compiled}
		if got, err := parser.Parse(text); err != nil || show(got) != "2026-04-03T15:30:00Z" {
			t.Errorf("%s: got %s, %v", pattern, show(got), err)
		}
		if got, err := parser.Parse(text + "x"); err == nil {
			t.Errorf("%s: text after the time gave %s", pattern, show(got))
		}
	}
	for _, pattern := range []string{"dd/mm/yyyy", "yyyy-MM-dd hh:mm", "yyyy-MM-dd HH:MM:ss", "%Y-%m-%d %Q", "2006-01-02"} {
		if _, err := CompileTimePattern(pattern); err == nil {
			t.Errorf("%s was taken", pattern)
		}
	}
}

func FuzzTime(f *testing.F) {
	f.Add("Thu, 15 Jan 2026 22:05:00.5 +01:00", "EEE, d MMM yyyy HH:mm:ss.SSS Z")
	f.Add("-1.7684712e9", "epoch_ns")
	f.Fuzz(func(t *testing.T, text, pattern string) {
		compiled, _ := CompileTimePattern(pattern)
		parser := TimeParser{Pattern: compiled}
		spelled, _ := parser.Parse(text)
		counted, _ := ParseEpoch(text, AnyUnit, nil)
		if min(spelled, counted) < batch.FirstTimestamp || max(spelled, counted) > batch.LastTimestamp {
			t.Errorf("%d or %d is out of range", spelled, counted)
		}
	})
}
