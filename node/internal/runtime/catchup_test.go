package runtime

import (
	"testing"

	"github.com/weir-stream/weir/internal/batch"
)

func TestCatchingUpOutlastsAPauseButNotSlowWaves(t *testing.T) {
	var c catchUp
	c.begin(10*batch.Second, second(0))
	c.review(15*batch.Second, second(5), true)
	if c.review(12*batch.Second, second(7), false); !c.active {
		t.Fatal("a pause ended it")
	}
	for wave := 1; wave <= 3; wave++ {
		c.review(batch.Duration(12+wave)*batch.Second, second(7+2*wave), true)
	}
	if c.active {
		t.Error("it goes on, though each wave leaves it further behind")
	}
}
