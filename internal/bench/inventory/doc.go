// Package inventory benchmarks package inventory against its peers:
//
//	go test -run '^$' -bench . -benchtime 20x -exec rdmavm ./inventory
//
// Contestants take turns within one boot, and each benchmark reports their
// median times and the ratio. Only the ratios mean anything in an emulated
// guest.
package inventory
