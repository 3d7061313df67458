package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rdmanl/rdmanl/exporter"
)

// A readFunc reads the devices for at most budget, and returns their series in the text format.
type readFunc func(ctx context.Context, budget time.Duration) (page []byte, _ error)

func newCollector(o *options, logger *slog.Logger) (*exporter.Collector, error) {
	for _, dir := range []string{o.collector.Inventory.SysRoot, o.collector.Inventory.ProcRoot} {
		if _, err := os.Stat(dir + "/."); err != nil {
			logger.Warn("What this directory would add is unread", "path", dir, "err", err)
		}
	}
	return exporter.NewCollector(&o.collector)
}

// readLocally reads in this process, and adds the series of others.
func readLocally(collector *exporter.Collector, logger *slog.Logger, others ...prometheus.Collector) readFunc {
	gatherer := gathererOf(others)
	return func(ctx context.Context, budget time.Duration) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, budget)
		defer cancel()
		page, err := collector.AppendText(ctx, nil)
		page, othersErr := appendGathered(page, gatherer)
		logLostSeries(logger, errors.Join(err, othersErr))
		return page, nil
	}
}
