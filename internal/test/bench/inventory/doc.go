// Package inventory benchmarks package inventory against its peers. `make bench`
// runs it; docs/performance.md gives the method.
package inventory
