package exporter

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl"
)

// A source is one way of reading every device, whose success is reported
// apart from the other's. Its name is the value of the label "collector".
type source struct {
	name   string
	logger *slog.Logger
	read   func(context.Context, host, sink) ([]deviceStatus, error)

	mu      sync.Mutex
	failing map[string]reason // by device label, as of the last collection
}

// wholeHost stands in a device's place for a failure to list the devices.
const wholeHost = ""

// A deviceStatus says how reading one device went.
type deviceStatus struct {
	device string // as a label value
	took   time.Duration
	err    error
}

// A reason is a kind of failure, and a value of the label of that name.
type reason string

const (
	reasonGone       reason = "gone"
	reasonTimeout    reason = "timeout"
	reasonIncomplete reason = "incomplete"
	reasonOther      reason = "other"
)

// reasonOf returns "" for nil.
func reasonOf(err error) reason {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, os.ErrNotExist):
		return reasonGone
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return reasonTimeout
	case errors.Is(err, rdmanl.ErrIncomplete):
		return reasonIncomplete
	}
	return reasonOther
}

// collect reads h, unless err says why there is none.
func (s *source) collect(ctx context.Context, h host, err error, out sink) {
	start := time.Now()
	var statuses []deviceStatus
	if err == nil {
		statuses, err = s.read(ctx, h, out)
	}
	for _, d := range statuses {
		out.add(deviceScrapeSuccess, truth(d.err == nil), d.device, s.name)
		out.add(deviceScrapeDuration, d.took.Seconds(), d.device, s.name)
		if d.err != nil {
			out.add(deviceScrapeError, 1, d.device, s.name, string(reasonOf(d.err)))
		}
	}
	out.add(scrapeSuccess, truth(err == nil), s.name)
	out.add(scrapeDuration, time.Since(start).Seconds(), s.name)

	// A client that hangs up says nothing about the devices.
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.logChanges(append(statuses, deviceStatus{device: wholeHost, err: err}))
	}
}

// logChanges logs a lasting fault once, and not at every scrape.
func (s *source) logChanges(statuses []deviceStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	failing := make(map[string]reason)
	for _, d := range statuses {
		now := reasonOf(d.err)
		// Unplugging is no fault, and the next device of that name no recovery.
		if now == reasonGone && d.device != wholeHost {
			s.logger.Debug("The device went away during a scrape", "collector", s.name, "device", d.device)
			continue
		}
		if now != "" {
			failing[d.device] = now
		}
		if now == s.failing[d.device] {
			continue
		}
		logger := s.logger.With("collector", s.name)
		if d.device != wholeHost {
			logger = logger.With("device", d.device)
		}
		if now == "" {
			logger.Info("Reading works again")
		} else {
			logger.Warn("Reading failed", "err", d.err)
		}
	}
	s.failing = failing
}
