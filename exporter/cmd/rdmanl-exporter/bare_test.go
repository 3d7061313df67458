//go:build linux && integration && bare

package main

import (
	"os"
	"testing"

	"github.com/rdmanl/rdmanl/exporter"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// The guest must have no ib_core. TestServesOnAnyKernel would pass with one too.
func TestBareKernel(t *testing.T) {
	s := startExporter(t)
	got := s.scrape(t)
	got.want(t, 0, "rdma_kernel_supported")
	got.want(t, 0, "rdma_devices")
	got.want(t, 1, "rdma_problem", "kind=no_device", "severity=critical")
	s.stop(t)
}

func TestBareKernelWithNetNS(t *testing.T) {
	ns := test.Must(os.Open("/proc/self/ns/net"))(t)
	defer ns.Close()
	collector := test.Must(exporter.NewCollector(&exporter.Config{Inventory: inventory.Config{NetNS: int(ns.Fd())}}))(t)
	test.Check(t, collector.Close())
}
