package main

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	timeoutHeader = "X-Prometheus-Scrape-Timeout-Seconds"
	// longestTimeout bounds how long a client can ask to keep a slot.
	longestTimeout = 5 * time.Minute
	// sendTime is how long a client has to read the response, after the time
	// for reading devices is over.
	sendTime = 30 * time.Second
)

// A scrapeHandler answers requests for the metrics.
type scrapeHandler struct {
	rdma    func(context.Context) prometheus.Collector
	encoder *encoder
	timeout time.Duration // for a client that states none
	slots   chan struct{} // holds a token for each scrape in progress
}

func (h *scrapeHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	budget, err := readingTime(r.Header.Get(timeoutHeader), h.timeout)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	default:
		http.Error(w, fmt.Sprintf("too many scrapes at once (--web.max-requests is %d)", cap(h.slots)), http.StatusServiceUnavailable)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), budget)
	defer cancel()
	// A client that stops reading must not keep its slot.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(budget).Add(sendTime))

	// The response is sent even if ctx is cancelled. A client that has only closed its sending
	// side cancels it too, and must get the series that report the failure, not an empty page.
	// Write fails only if the client has gone or has stopped reading.
	_, _ = w.Write(h.encoder.encode(w, r, collect(h.rdma(ctx))))
}

// readingTime returns how much of a client's timeout can go to reading devices.
// The rest is for encoding and sending: half a second, but at least a tenth
// and at most half.
func readingTime(header string, fallback time.Duration) (time.Duration, error) {
	if header == "" {
		return fallback, nil
	}
	seconds, err := strconv.ParseFloat(header, 64)
	if positive := seconds > 0; err != nil || !positive {
		return 0, fmt.Errorf("%s is %q; want a number above 0", timeoutHeader, header)
	}
	timeout := time.Duration(min(seconds, longestTimeout.Seconds()) * float64(time.Second))
	return timeout - min(max(500*time.Millisecond, timeout/10), timeout/2), nil
}
