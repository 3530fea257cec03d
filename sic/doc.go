// Package sic holds the arithmetic of results that saw a part of their input.
//
// Source information content (SIC) is the mean, over a query's sources, of rows
// kept divided by rows offered. [Jain] says how evenly a set of queries is served
// by that measure. An [Estimator] turns a weighted sample into the answers and
// error bars of COUNT, SUM, AVG and MARGIN.
package sic
