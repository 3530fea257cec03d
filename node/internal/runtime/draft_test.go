package runtime

import "testing"

func TestADraftIsUsedAgainUntilItIsFarTooLarge(t *testing.T) {
	const large = 1 << 20
	var d draft
	first := d.finish(append(d.begin(large, second(1)), "first"...))
	again := d.begin(100, second(2))
	if d.finish(append(again, "other"...)); cap(again) < large || string(first) != "first" {
		t.Errorf("the second record has room for %d bytes, and the first is now %q", cap(again), first)
	}
	if later := d.begin(100, second(60)); cap(later) >= large {
		t.Errorf("a minute later it still holds %d bytes", cap(later))
	}
}
