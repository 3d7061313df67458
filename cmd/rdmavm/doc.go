// Rdmavm runs a Linux program on a stock Debian kernel with soft RDMA, in QEMU.
//
//	rdmavm [flags] PROGRAM [ARG...]
//	go test -exec 'rdmavm -kernel 6.12' ./...
//
// The guest has the program's architecture, amd64 or arm64.
// The program gets its arguments, standard input, shared libraries and
// testdata directory. Its output and exit status become those of rdmavm, which
// itself exits with 124 at the time limit and 125 on any failure of its own.
//
// Run rdmavm -h for the flags. The manual is docs/rdmavm.md.
package main
