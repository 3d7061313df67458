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

// A source is one part of a collection: devices or owners. Each reports its own
// success, with its name as the value of the label "collector".
type source struct {
	name   string
	logger *slog.Logger

	mu      sync.Mutex
	failing map[deviceID]reason // as of the last collection
}

// deviceList is the ID under which a failure to list the devices is tracked. No
// device has an empty name.
var deviceList deviceID

// A deviceStatus says how reading one device went.
type deviceStatus struct {
	device deviceLabels
	took   time.Duration
	err    error
}

// A reason is a kind of failure, and a value of the label of that name.
type reason string

const (
	reasonGone       reason = "gone"
	reasonTimeout    reason = "timeout"
	reasonIncomplete reason = "incomplete"
	reasonPending    reason = "pending"
	reasonOther      reason = "other"
)

// reasonOf returns "" for nil.
func reasonOf(err error) reason {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, errPending):
		return reasonPending
	case errors.Is(err, os.ErrNotExist):
		return reasonGone
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return reasonTimeout
	case errors.Is(err, rdmanl.ErrIncomplete):
		return reasonIncomplete
	}
	return reasonOther
}

// report sends the series that say how a collection went. err is from listing the devices.
func (s *source) report(ctx context.Context, out sink, statuses []deviceStatus, err error, took time.Duration) {
	for _, d := range statuses {
		device := out.of(d.device)
		device.add(deviceScrapeSuccess, boolToFloat(d.err == nil), s.name)
		device.add(deviceScrapeDuration, d.took.Seconds(), s.name)
		if d.err != nil {
			device.add(deviceScrapeError, 1, s.name, string(reasonOf(d.err)))
		}
	}
	out.add(scrapeSuccess, boolToFloat(err == nil), s.name)
	out.add(scrapeDuration, took.Seconds(), s.name)

	// If the client hung up, the errors come from that and not from the devices.
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.logChanges(append(statuses, deviceStatus{err: err}))
	}
}

// logChanges logs a lasting fault once, and not at every scrape.
func (s *source) logChanges(statuses []deviceStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	failing := make(map[deviceID]reason)
	for _, d := range statuses {
		id, now := d.device.id(), reasonOf(d.err)
		// An unplugged device is not recorded as failing, so a later device of
		// the same name is not logged as a recovery.
		if now == reasonGone && id != deviceList {
			s.loggerOf(d.device).Debug("The device went away during a scrape")
			continue
		}
		if now == reasonPending {
			continue
		}
		if now != "" {
			failing[id] = now
		}
		if now == s.failing[id] {
			continue
		}
		if now == "" {
			s.loggerOf(d.device).Info("Reading works again")
		} else {
			s.loggerOf(d.device).Warn("Reading failed", "err", d.err)
		}
	}
	s.failing = failing
}

// loggerOf returns a logger that names the source and the device, as the labels do.
func (s *source) loggerOf(device deviceLabels) *slog.Logger {
	logger := s.logger.With("collector", s.name)
	for i, value := range device {
		if value != "" {
			logger = logger.With(deviceLabelNames[i], value)
		}
	}
	return logger
}
