package main

import (
	"bytes"
	"log/slog"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// An encoder turns the series of a scrape into a response. That takes several times as much
// memory as the series do, so only one scrape is encoded at a time. A slow device or client
// cannot hold up the others: devices are read before mu is taken, and the response is sent
// after it is released.
type encoder struct {
	mu      sync.Mutex
	series  metricList // of the scrape that holds mu
	handler http.Handler
}

// newEncoder returns an encoder that adds the series of others to each response.
func newEncoder(logger *slog.Logger, others ...prometheus.Collector) *encoder {
	e, registry := new(encoder), prometheus.NewRegistry()
	registry.MustRegister(&e.series)
	registry.MustRegister(others...)
	e.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(logger.Handler(), slog.LevelError),
	})
	return e
}

// encode sets w's status and headers, and returns the body, in the format and with the
// compression that r asks for.
func (e *encoder) encode(w http.ResponseWriter, r *http.Request, series metricList) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.series = series
	defer func() { e.series = nil }()
	buffered := &bufferedResponse{ResponseWriter: w}
	e.handler.ServeHTTP(buffered, r)
	return buffered.body.Bytes()
}

// A bufferedResponse passes on the status and headers, but stores the body instead of sending it.
type bufferedResponse struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (b *bufferedResponse) Write(p []byte) (int, error) { return b.body.Write(p) }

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
