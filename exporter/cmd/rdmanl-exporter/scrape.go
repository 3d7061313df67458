package main

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	timeoutHeader = "X-Prometheus-Scrape-Timeout-Seconds"
	// longestTimeout bounds how long a client can ask to keep a slot.
	longestTimeout = 5 * time.Minute
)

// A scrapeHandler answers requests for the metrics.
type scrapeHandler struct {
	read    readFunc
	encoder *encoder
	outbox  outbox
	timeout time.Duration // for a client that states none
	slots   chan struct{} // holds a token for each scrape that is being read or encoded
}

func (h *scrapeHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	budget, err := readingTime(r.Header.Get(timeoutHeader), h.timeout)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	select {
	case h.slots <- struct{}{}:
	default:
		http.Error(w, fmt.Sprintf("too many scrapes at once (--web.max-requests is %d)", cap(h.slots)), http.StatusServiceUnavailable)
		return
	}
	// The response is sent even if r's context is cancelled. A client that has only closed its
	// sending side cancels it too, and must get the series that report the failure, not an empty page.
	if body := h.scrape(w, r, budget); len(body) > 0 {
		h.outbox.send(w, r, body)
	}
}

// scrape sets w's status and headers, and returns the body. It frees the caller's slot, so
// that a client that does not read keeps nobody else out.
func (h *scrapeHandler) scrape(w http.ResponseWriter, r *http.Request, budget time.Duration) []byte {
	defer func() { <-h.slots }()
	page, err := h.read(r.Context(), budget)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return nil
	}
	return h.encoder.encode(w, r, page)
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
