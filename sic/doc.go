// Package sic measures how much of its input a result saw.
//
// Source information content (SIC) is the mean, over a query's sources, of rows
// kept divided by rows offered. A Ledger holds those counts for one source, by
// time. The estimators turn weighted samples into answers with error bars, and
// Jain says how evenly a set of queries is served.
//
// Everything here is pure arithmetic. Nothing is safe for concurrent use.
package sic
