// Package exporter offers a host's RDMA devices as Prometheus metrics, with the problems
// that package health finds in them.
//
// An agent registers a [Collector] beside its own metrics. The command
// rdmanl-exporter serves one over HTTP, and docs/exporter.md in the repository
// lists the metrics.
//
// Collecting changes no setting, loads no module, and works on Linux 5.10 and later.
// It needs no privilege, except to read other network namespaces. What the kernel
// does not report has no series, rather than a zero.
package exporter
