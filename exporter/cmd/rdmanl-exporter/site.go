package main

import (
	"log/slog"
	"math"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"
)

// newSite returns the handler of every path: the metrics, and a page that
// links to them.
func newSite(o *options, read readFunc, logger *slog.Logger) (http.Handler, error) {
	scrapes := &scrapeHandler{
		read:    read,
		outbox:  outbox{limit: 2 * min(o.maxRequests, math.MaxInt/2)},
		timeout: o.collector.Timeout,
		slots:   make(chan struct{}, o.maxRequests),
	}
	others := []prometheus.Collector{versioncollector.NewCollector("rdma_exporter")}
	var metrics http.Handler = scrapes
	if !o.noSelfMetrics {
		self := prometheus.NewRegistry()
		self.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		metrics = promhttp.InstrumentMetricHandler(self, scrapes)
		others = append(others, self)
	}
	scrapes.encoder = newEncoder(logger, others...)

	landing, err := web.NewLandingPage(web.LandingConfig{
		Name:        programName,
		Description: "RDMA devices as Prometheus metrics",
		Version:     version.Info(),
		Links:       []web.LandingLinks{{Address: o.metricsPath, Text: "Metrics"}},
		Profiling:   "false",
	})
	if err != nil {
		return nil, err
	}
	// A ServeMux would treat characters such as { in the path as a pattern.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == o.metricsPath {
			metrics.ServeHTTP(w, r)
		} else {
			landing.ServeHTTP(w, r)
		}
	}), nil
}
