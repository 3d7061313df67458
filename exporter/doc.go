// Package exporter offers a host's RDMA devices as Prometheus metrics.
//
// An agent registers a [Collector] beside its own metrics. The command
// rdmanl-exporter serves one over HTTP, and docs/exporter.md in the repository
// lists the metrics.
//
// Collecting needs no privilege, changes no setting, and works on Linux 5.10
// and later. What the kernel does not report has no series, rather than a zero.
package exporter
