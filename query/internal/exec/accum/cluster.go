package accum

import "github.com/weir-stream/weir/sic"

// cluster holds the sums of rows that were sampled by the same key: each was
// kept if the key's hash ranked below 1/weight. The zero value has no rows.
type cluster struct {
	rows, total float64
	// count and sum are the same, weighted.
	count, sum float64
}

// sums gives access to the cluster's four numbers, so that it can be stored.
func (c *cluster) sums() [4]*float64 { return [...]*float64{&c.rows, &c.total, &c.count, &c.sum} }

// clusterOf returns the cluster of one row of value x. A row of weight 1 was
// sure to be kept, and needs none.
func clusterOf(x, weight float64) cluster {
	return cluster{rows: 1, total: x, count: weight, sum: weight * x}
}

// join moves the rows of other into c, which has the same key, and adds to e's
// variances what comes of their being kept together. The rows themselves are
// given to e's Add or Merge.
//
// The Horvitz-Thompson term of two rows is x₁x₂(w₁w₂ - max(w₁, w₂)). join takes
// the weight of the row whose cluster is heavier on average for the maximum,
// which needs no list of rows. That is exact if the two clusters' weights do
// not interleave, and otherwise errs on the wide side for values of one sign.
func (c *cluster) join(other cluster, e *sic.Estimator) {
	heavy, light := *c, other
	if heavy.count*light.rows < light.count*heavy.rows {
		heavy, light = light, heavy
	}
	count, sum := light.count-light.rows, light.sum-light.total
	e.CountVariance += 2 * heavy.count * count
	e.Covariance += heavy.count*sum + heavy.sum*count
	e.SumVariance += 2 * heavy.sum * sum
	*c = cluster{c.rows + other.rows, c.total + other.total, c.count + other.count, c.sum + other.sum}
}
