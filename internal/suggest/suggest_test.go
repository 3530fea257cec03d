package suggest

import "testing"

func TestOnlyLikelySlipsGetAHint(t *testing.T) {
	known := []string{"price", "queries", "fair", "radians", "window_start"}
	for typed, want := range map[string]string{
		"prise": "price", "PRICE": "price", "querys": "queries", "fiar": "fair", "windowstart": "window_start", "median": "", "x": "",
	} {
		if got, likely := Nearest(typed, known); likely != (want != "") || likely && got != want {
			t.Errorf("%s: got %s (%t), want %q", typed, got, likely, want)
		}
	}
}
