// Package dataflow lets a controller choose the parallelism of each operator of
// a query, in virtual time, on a fluid model in which the slowest holds all back.
//
// The model breaks what DS2 assumes, in four ways. A row costs more with each
// further instance. Key groups are uneven, and cannot be divided. One node has
// work that no other can take. And measurements err, partly for as long as a
// configuration lasts. A change takes effect at once.
package dataflow

import (
	"math"
	"math/rand/v2"
	"slices"
)

// These are assumed, and not measured.
const (
	// Overhead is what each further instance adds to the cost of a row.
	Overhead = 0.01
	// Skew is the deviation of the logarithm of a key group's rows.
	Skew = 0.5
	// Jitter is the error of one second, and Bias an error that lasts until the next change.
	Jitter = 0.1
	Bias   = 0.03
)

// keyGroups is also the most instances that an operator can have.
const keyGroups = 128

// Operator is a link in a query's chain.
type Operator struct {
	Name string `json:"name"`
	// Cost is the seconds of CPU that a row takes on a single instance.
	Cost        float64 `json:"seconds_per_row"`
	Selectivity float64 `json:"selectivity"`
	Keyed       bool    `json:"keyed"`
}

// Query is what was measured of one.
type Query struct {
	Operators []Operator `json:"operators"`
	// Own is the seconds, for each row of input, that only the first node can spend. It has one core for them.
	Own float64 `json:"own_seconds_per_row"`
	// Room is the cores that an instance has for rows.
	Room float64 `json:"instance_cores"`
}

// Cost is the seconds that all operators take for a row of input.
func (q Query) Cost() (seconds float64) {
	rows := 1.0
	for _, op := range q.Operators {
		seconds, rows = seconds+rows*op.Cost, rows*op.Selectivity
	}
	return seconds
}

// Job is a query at a rate, with its own uneven keys.
type Job struct {
	Query
	rate float64
	// load holds, for each operator and parallelism, how busy the mean and the busiest instance would be if all rows came.
	load [][keyGroups + 1]struct{ mean, busiest float64 }
}

// NewJob returns a job whose rows would fill so many instances, if nothing were lost by dividing them.
func NewJob(q Query, instances float64, random *rand.Rand) *Job {
	j := &Job{Query: q, rate: instances * q.Room / q.Cost()}
	j.load = slices.Grow(j.load, len(q.Operators))[:len(q.Operators)]
	rows := j.rate
	for i, op := range q.Operators {
		var before [keyGroups + 1]float64
		for group := range keyGroups {
			before[group+1] = before[group] + math.Exp(Skew*random.NormFloat64())
		}
		for p := 1; p <= keyGroups; p++ {
			work, largest := rows*op.Cost*(1+Overhead*float64(p-1))/q.Room, 1/float64(p)
			for k := 0; op.Keyed && k < p; k++ {
				largest = max(largest, (before[(k+1)*keyGroups/p]-before[k*keyGroups/p])/before[keyGroups])
			}
			j.load[i][p].mean, j.load[i][p].busiest = work/float64(p), work*largest
		}
		rows *= op.Selectivity
	}
	return j
}

// Least tries every parallelism of each operator. It returns the least that keep up, or nil if none do.
func (j *Job) Least() (least []int) {
	for i := range j.load {
		p := 1
		for p <= keyGroups && j.load[i][p].busiest > 1 {
			p++
		}
		if p > keyGroups || j.Own*j.rate > 1 {
			return nil
		}
		least = append(least, p)
	}
	return least
}

// pace returns the share of the input that gets through, and the operator that holds it back, or -1.
func (j *Job) pace(instances []int) (share float64, slowest int) {
	share, slowest = 1, -1
	for i, p := range instances {
		if most := 1 / j.load[i][p].busiest; most < share {
			share, slowest = most, i
		}
	}
	return share, slowest
}

// Reading is what an operator measured in one second.
type Reading struct {
	// Rows came in. Mean and Busiest are the shares of the second that were useful time.
	Rows, Mean, Busiest float64
	Selectivity         float64
	// HeldBack is the share of the input that it kept from coming, if it was the slowest.
	HeldBack float64
}

// Controller is called once a second with the rows offered, and changes instances in place.
type Controller func(second int, offered float64, readings []Reading, instances []int)

// Never is the steps to a state that was not reached.
const Never = -1

// Outcome is what a controller did from one start. A step changes any number of operators at once.
type Outcome struct {
	// ToLeast counts the steps until each operator had just the least that keeps up.
	ToLeast int `json:"steps_to_least"`
	// ToClose counts those until the job kept up, with at most one instance or a quarter too many. That took Seconds.
	ToClose int `json:"steps_to_close"`
	Seconds int `json:"seconds_to_close"`
	// Steps counts them all, to the end of the run.
	Steps int `json:"steps"`
	// Excess is the instances at the end, over the least.
	Excess  float64 `json:"instances_over_least"`
	KeepsUp bool    `json:"keeps_up"`
}

func sum(instances []int) (total float64) {
	for _, p := range instances {
		total += float64(p)
	}
	return total
}

// Run ends some five minutes after the job is close to the least, or after the last step. Some parallelism must keep up.
func (j *Job) Run(control Controller, start []int, random *rand.Rand) Outcome {
	const watched, longest = 330, 12 * 3600
	o := Outcome{ToLeast: Never, ToClose: Never}
	least, instances, next := j.Least(), slices.Clone(start), slices.Clone(start)
	readings, bias := make([]Reading, len(start)), make([]float64, len(start))
	for second, changed, until := 1, true, 0; second < longest && (changed || second <= until); second++ {
		share, slowest := j.pace(instances)
		if changed {
			for i := range bias {
				bias[i] = Bias * random.NormFloat64()
			}
			o.KeepsUp, o.Excess = slowest < 0, sum(instances)/sum(least)
			if o.ToLeast == Never && slices.Equal(instances, least) {
				o.ToLeast = o.Steps
			}
			if o.ToClose == Never {
				until = second + watched
			}
			if o.ToClose == Never && o.KeepsUp && sum(instances) <= max(sum(least)+1, 1.25*sum(least)) {
				o.ToClose, o.Seconds = o.Steps, second-1
			}
		}
		rows := j.rate * share
		for i, op := range j.Operators {
			load, seen := j.load[i][instances[i]], share*math.Exp(bias[i]+Jitter*random.NormFloat64())
			readings[i] = Reading{Rows: rows, Mean: seen * load.mean, Busiest: seen * load.busiest, Selectivity: op.Selectivity}
			if rows *= op.Selectivity; i == slowest {
				readings[i].HeldBack = 1 - share
			}
		}
		control(second, j.rate, readings, next)
		for i := range next {
			next[i] = min(max(next[i], 1), keyGroups)
		}
		if changed = !slices.Equal(next, instances); changed {
			o.Steps++
			copy(instances, next)
		}
	}
	return o
}
