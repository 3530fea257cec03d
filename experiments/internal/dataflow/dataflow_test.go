package dataflow

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func wordCount() Query {
	return Query{Room: 0.1, Own: 1e-7, Operators: []Operator{{Cost: 2e-6, Selectivity: 10}, {Cost: 2e-7, Selectivity: 0.1, Keyed: true}}}
}

func TestLeastKeepsUpAndNoFewerDo(t *testing.T) {
	for seed := range uint64(50) {
		size := float64(2 + seed%20)
		j := NewJob(wordCount(), size, rand.New(rand.NewPCG(seed, 0)))
		least := j.Least()
		if _, slowest := j.pace(least); slowest >= 0 || sum(least) < size {
			t.Fatalf("%v do not keep up with the work of %g", least, size)
		}
		for i := range least {
			fewer := slices.Clone(least)
			if fewer[i]--; fewer[i] == 0 {
				continue
			}
			if _, slowest := j.pace(fewer); slowest != i {
				t.Errorf("%v keep up as well as %v", fewer, least)
			}
		}
	}
}

func TestNothingKeepsUpBeyondTheFirstNodesOwnShare(t *testing.T) {
	q := wordCount()
	q.Own = q.Cost()
	if least := NewJob(q, 11, rand.New(rand.NewPCG(1, 0))).Least(); least != nil {
		t.Errorf("got %v", least)
	}
}

func TestStepsAreCounted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	j := NewJob(wordCount(), 16, random)
	least := j.Least()
	oracle := func(_ int, _ float64, _ []Reading, instances []int) { copy(instances, least) }
	if o := j.Run(oracle, []int{1, 1}, random); o != (Outcome{ToLeast: 1, ToClose: 1, Seconds: 1, Steps: 1, Excess: 1, KeepsUp: true}) {
		t.Errorf("knowing the answer: %+v", o)
	}
	if o := j.Run(func(int, float64, []Reading, []int) {}, []int{1, 1}, random); o.ToLeast != Never || o.ToClose != Never || o.KeepsUp {
		t.Errorf("doing nothing: %+v", o)
	}
	if o := j.Run(Stepwise(), []int{1, 1}, random); o.ToLeast != int(sum(least))-2 {
		t.Errorf("a step at a time to %v: %+v", least, o)
	}
	if o := j.Run(Model(), []int{1, 1}, random); o.ToClose < 1 || o.ToClose > 5 {
		t.Errorf("by the model: %+v", o)
	}
}
