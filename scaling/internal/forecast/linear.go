package forecast

// terms are the features and a constant.
const terms = features + 1

// linear is a ridge regression that forgets. It keeps the normal equations and
// takes one Gauss-Seidel sweep over them for each sample, which cannot diverge
// however alike the features are.
type linear struct {
	weights, moment [terms]float64
	gram            [terms][terms]float64
}

func (l *linear) predict(x *[features]float64) float64 {
	y := l.weights[features]
	for i, value := range x {
		y += l.weights[i] * value
	}
	return y
}

// learn returns the error that it made on the sample beforehand.
func (l *linear) learn(x *[features]float64, target float64) float64 {
	const ridge, keep = 0.1, 1 - 1.0/2000
	miss := target - l.predict(x)
	var term [terms]float64
	copy(term[:], x[:])
	term[features] = 1
	for i := range terms {
		l.moment[i] = keep*l.moment[i] + term[i]*target
		rest := l.moment[i]
		l.weights[i] = 0
		for j := range terms {
			l.gram[i][j] = keep*l.gram[i][j] + term[i]*term[j]
			rest -= l.gram[i][j] * l.weights[j]
		}
		l.weights[i] = rest / (l.gram[i][i] + ridge)
	}
	return miss
}
