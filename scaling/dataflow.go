package scaling

import "fmt"

// Operator is a vertex of a dataflow graph, with what its instances measured.
type Operator struct {
	// Inputs are the indexes of the operators that feed it, which come before it.
	Inputs []int
	// Offered is the rows a second that reach it from outside the graph, shed or not.
	Offered float64
	// TrueRate is the rows that one instance takes in per second of useful time,
	// which leaves out waiting. It is zero if nothing has been measured.
	TrueRate float64
	// Selectivity is the rows put out for each row taken in.
	Selectivity float64
}

// Parallelism returns the fewest instances of each operator that keep up with
// the offered rates, in one pass from the sources. It is the model of DS2
// (Kalavri et al., OSDI 2018). An operator with no true rate gets one instance.
func Parallelism(graph []Operator) ([]int, error) {
	instances, output := make([]int, len(graph)), make([]float64, len(graph))
	for i, op := range graph {
		if !sane(op.Offered, op.TrueRate, op.Selectivity) {
			return nil, fmt.Errorf("operator %d has a rate or a selectivity that is negative or not finite", i)
		}
		input := op.Offered
		for _, from := range op.Inputs {
			if from < 0 || from >= i {
				return nil, fmt.Errorf("operator %d reads operator %d, which does not come before it: list them from the sources on", i, from)
			}
			input += output[from]
		}
		instances[i], output[i] = 1, min(input*op.Selectivity, largest)
		if op.TrueRate > 0 {
			instances[i] = whole(input / op.TrueRate)
		}
	}
	return instances, nil
}
