package size

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "4096": 4096, "64MB": 64 << 20, "1.5 gib": 3 << 29, "2k": 2048, "99999999999TB": largest} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%s gives %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "MB", "-1MB", "1.2.3", ".", "1PB"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}

func TestFormat(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0B", 1023: "1023B", 1536: "1.5KB", 1<<20 - 1: "1MB", 64 << 20: "64MB", 1 << 50: "1024TB"} {
		if got := Format(bytes); got != want {
			t.Errorf("%d gives %s, want %s", bytes, got, want)
		}
	}
}
