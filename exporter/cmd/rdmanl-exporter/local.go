package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmanl/rdmanl/exporter"
)

// A readFunc reads the devices for at most budget. It leaves gathering, which takes much memory,
// to its caller.
type readFunc func(ctx context.Context, budget time.Duration) (prometheus.Gatherer, error)

func newCollector(o *options, logger *slog.Logger) (*exporter.Collector, error) {
	for _, dir := range []string{o.collector.Inventory.SysRoot, o.collector.Inventory.ProcRoot} {
		if _, err := os.Stat(dir + "/."); err != nil {
			logger.Warn("What this directory would add is unread", "path", dir, "err", err)
		}
	}
	return exporter.NewCollector(&o.collector)
}

// readLocally reads in this process, and adds the series of others.
func readLocally(collector *exporter.Collector, others ...prometheus.Collector) readFunc {
	return func(ctx context.Context, budget time.Duration) (prometheus.Gatherer, error) {
		ctx, cancel := context.WithTimeout(ctx, budget)
		defer cancel()
		series, registry := collect(collector.WithContext(ctx)), prometheus.NewRegistry()
		registry.MustRegister(&series)
		registry.MustRegister(others...)
		return registry, nil
	}
}

// A metricList is a [prometheus.Collector] of series that have been collected already.
type metricList []prometheus.Metric

func collect(c prometheus.Collector) (list metricList) {
	// Without a buffer, each of thousands of series would switch goroutines twice.
	ch := make(chan prometheus.Metric, 256)
	go func() {
		defer close(ch)
		c.Collect(ch)
	}()
	for m := range ch {
		list = append(list, m)
	}
	return list
}

// Describe describes nothing, which makes a registry accept any series.
func (*metricList) Describe(chan<- *prometheus.Desc) {}

func (l *metricList) Collect(ch chan<- prometheus.Metric) {
	for _, m := range *l {
		ch <- m
	}
}
