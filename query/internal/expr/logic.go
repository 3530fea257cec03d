package expr

import "github.com/weir-stream/weir/internal/batch"

func logic() table {
	return table{
		"and":      {def(boolean, connective(0), boolean, boolean).repeating()},
		"or":       {def(boolean, connective(1), boolean, boolean).repeating()},
		"not":      {def(boolean, strict(not), boolean)},
		"case":     {caseOverload(3)},
		"coalesce": {def(same, buildCoalesce, same).repeating()},
	}
}

func not(out *batch.Vector, args []*batch.Vector) error {
	for i, x := range args[0].Ints {
		out.Ints[i] = x ^ 1
	}
	return nil
}

// subset is the part of a node's rows that reaches a branch.
type subset struct {
	// places are indexes into the node's result, and physical into its input.
	places, physical []int32
}

func (s *subset) setAll(in rows) {
	s.places = append(s.places[:0], firstRows(in.count)...)
	s.physical = append(s.physical[:0], in.physical()...)
}

func (s *subset) resize(n int) {
	s.places, s.physical = batch.Resize(s.places, n), batch.Resize(s.physical, n)
}

// put copies member i of another subset, or of s itself, to member k.
func (s *subset) put(k int, from *subset, i int) {
	s.places[k], s.physical[k] = from.places[i], from.physical[i]
}

func (s *subset) eval(n node, in rows) (*batch.Vector, error) {
	if len(s.places) == in.count {
		return n.eval(in)
	}
	return n.eval(in.narrow(s.physical))
}

// scatter copies values to their places in out, NULL or not.
func scatter(out, from *batch.Vector, places []int32) {
	switch {
	case out.Type == double:
		scatterValues(out.Floats, from.Floats, places)
	case out.Type.InTexts():
		scatterValues(out.Texts, from.Texts, places)
	default:
		scatterValues(out.Ints, from.Ints, places)
	}
}

func scatterValues[T scalar](out, from []T, places []int32) {
	for i, place := range places {
		out[place] = from[i]
	}
}

// junction is AND or OR. Each operand sees only the rows still undecided.
type junction struct {
	operands []node
	// decisive is the value that settles a row: FALSE for AND, and TRUE for OR.
	decisive int64
	open     subset
	out      batch.Vector
}

func connective(decisive int64) builder {
	return func(c *call) (node, error) { return &junction{operands: c.nodes, decisive: decisive}, nil }
}

func (j *junction) eval(in rows) (*batch.Vector, error) {
	out, open := &j.out, &j.open
	out.Reset(boolean, in.count)
	open.setAll(in)
	for _, operand := range j.operands {
		if len(open.places) == 0 {
			break
		}
		v, err := open.eval(operand, in)
		if err != nil {
			return nil, err
		}
		kept := 0
		for i, place := range open.places {
			x := v.Ints[i]
			if v.IsNull(i) {
				x = j.decisive ^ 1
				out.SetNull(int(place))
			}
			out.Ints[place] = x
			open.put(kept, open, i)
			kept += int(bit(x != j.decisive))
		}
		open.resize(kept)
	}
	for i, null := range out.Nulls {
		out.Nulls[i] = null && out.Ints[i] != j.decisive
	}
	return out, nil
}

// caseOverload is CASE with n arguments: conditions and results, then a default.
func caseOverload(n int) overload {
	params := make([]batch.Type, n)
	for i := range params {
		params[i] = same
		if i%2 == 0 && i < n-1 {
			params[i] = boolean
		}
	}
	build := func(c *call) (node, error) { return &choice{args: c.nodes, out: batch.Vector{Type: c.Type}}, nil }
	return def(same, build, params...)
}

// choice is CASE. Each branch sees only the rows that take it.
type choice struct {
	args        []node
	open, taken subset
	out         batch.Vector
}

func (c *choice) eval(in rows) (*batch.Vector, error) {
	c.out.Reset(c.out.Type, in.count)
	open, taken := &c.open, &c.taken
	open.setAll(in)
	last := len(c.args) - 1
	for arm := 0; arm < last && len(open.places) > 0; arm += 2 {
		condition, err := open.eval(c.args[arm], in)
		if err != nil {
			return nil, err
		}
		taken.resize(len(open.places))
		yes := 0
		for i, x := range condition.Ints {
			taken.put(yes, open, i)
			open.put(i-yes, open, i)
			yes += int(bit(x != 0) &^ bit(condition.IsNull(i)))
		}
		taken.resize(yes)
		open.resize(len(open.places) - yes)
		if err := c.take(c.args[arm+1], taken, in); err != nil {
			return nil, err
		}
	}
	err := c.take(c.args[last], open, in)
	return &c.out, err
}

func (c *choice) take(result node, s *subset, in rows) error {
	if len(s.places) == 0 {
		return nil
	}
	v, err := s.eval(result, in)
	if err != nil {
		return err
	}
	scatter(&c.out, v, s.places)
	for i, null := range v.Nulls {
		if null {
			c.out.SetNull(int(s.places[i]))
		}
	}
	return nil
}

// coalesce gives each argument only the rows that are still NULL.
type coalesce struct {
	args []node
	open subset
	out  batch.Vector
}

func buildCoalesce(c *call) (node, error) {
	return &coalesce{args: c.nodes, out: batch.Vector{Type: c.Type}}, nil
}

func (c *coalesce) eval(in rows) (*batch.Vector, error) {
	c.out.Reset(c.out.Type, in.count)
	open := &c.open
	open.setAll(in)
	for _, arg := range c.args {
		if len(open.places) == 0 {
			break
		}
		v, err := open.eval(arg, in)
		if err != nil {
			return nil, err
		}
		scatter(&c.out, v, open.places)
		kept := 0
		for i, null := range v.Nulls {
			open.put(kept, open, i)
			kept += int(bit(null))
		}
		open.resize(kept)
	}
	for _, place := range open.places {
		c.out.SetNull(int(place))
	}
	return &c.out, nil
}
