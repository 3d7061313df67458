//go:build linux && integration && bare

package main

import "testing"

// The guest must have no ib_core. TestServesOnAnyKernel would pass with one too.
func TestBareKernel(t *testing.T) {
	s := startExporter(t)
	got := s.scrape(t)
	got.want(t, 0, "rdma_kernel_supported")
	got.wantNone(t, "rdma_devices")
	s.stop(t)
}
