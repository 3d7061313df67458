// Package netlink benchmarks package rdmanl against the kernel's own cost and
// against its peers. `make bench` runs it; docs/performance.md gives the method.
package netlink
