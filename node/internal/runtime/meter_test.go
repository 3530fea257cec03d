package runtime

import "testing"

func TestAFileThatIsLookedAtSeldomHasItsTrueRate(t *testing.T) {
	const blocks, blockRows, pause = 40, 1000, 2
	var a arrivalRate
	for look := 1; look <= 5; look++ {
		for range blocks {
			a.found(blockRows, second(look*pause), false)
			if rate := a.perSecond.get(); look > 2 && rate != blocks*blockRows/pause {
				t.Fatalf("at look %d the rate is %v", look, rate)
			}
		}
	}
}
