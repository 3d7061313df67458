// Package slurm tests the rdmanl command under Debian's Slurm, on a cluster whose
// only node is an rdmavm guest. `make test-slurm` runs it.
package slurm
