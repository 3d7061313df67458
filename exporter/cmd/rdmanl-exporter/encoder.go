package main

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// An encoder turns the series of a scrape into a response. That takes several times as much
// memory as the series do, so only one scrape is encoded at a time. A slow device or client
// cannot hold up the others: devices are read before mu is taken, and the response is sent
// after it is released.
type encoder struct {
	mu      sync.Mutex
	series  prometheus.Gatherer // of the scrape that holds mu
	others  *prometheus.Registry
	handler http.Handler
}

// newEncoder returns an encoder that adds the series of others to each response.
func newEncoder(logger *slog.Logger, others ...prometheus.Collector) *encoder {
	e := &encoder{others: prometheus.NewRegistry()}
	e.others.MustRegister(others...)
	e.handler = promhttp.HandlerFor(prometheus.GathererFunc(e.gather), promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(logger.Handler(), slog.LevelError),
	})
	return e
}

// gather does not use [prometheus.Gatherers], which would check every series a second time.
func (e *encoder) gather() ([]*dto.MetricFamily, error) {
	families, err := e.series.Gather()
	others, othersErr := e.others.Gather()
	families = append(families, others...)
	slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return families, errors.Join(err, othersErr)
}

// encode sets w's status and headers, and returns the body, in the format and with the
// compression that r asks for.
func (e *encoder) encode(w http.ResponseWriter, r *http.Request, series prometheus.Gatherer) []byte {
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
