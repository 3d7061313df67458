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
	read   func(context.Context, host, sink) ([]deviceStatus, error)

	mu      sync.Mutex
	failing map[string]reason // by device label, as of the last collection
}

// deviceList is the device name under which a failure to list the devices is
// tracked. No device has an empty name.
const deviceList = ""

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

// collect reads h and sends its series. If err is not nil, the host could not be
// opened, and collect only reports that failure.
func (s *source) collect(ctx context.Context, h host, err error, out sink) {
	start := time.Now()
	var statuses []deviceStatus
	if err == nil {
		statuses, err = s.read(ctx, h, out)
	}
	for _, d := range statuses {
		out.add(deviceScrapeSuccess, boolToFloat(d.err == nil), d.device, s.name)
		out.add(deviceScrapeDuration, d.took.Seconds(), d.device, s.name)
		if d.err != nil {
			out.add(deviceScrapeError, 1, d.device, s.name, string(reasonOf(d.err)))
		}
	}
	out.add(scrapeSuccess, boolToFloat(err == nil), s.name)
	out.add(scrapeDuration, time.Since(start).Seconds(), s.name)

	// If the client hung up, the errors come from that and not from the devices.
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.logChanges(append(statuses, deviceStatus{device: deviceList, err: err}))
	}
}

// logChanges logs a lasting fault once, and not at every scrape.
func (s *source) logChanges(statuses []deviceStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	failing := make(map[string]reason)
	for _, d := range statuses {
		now := reasonOf(d.err)
		// An unplugged device is not recorded as failing, so a later device of
		// the same name is not logged as a recovery.
		if now == reasonGone && d.device != deviceList {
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
		if d.device != deviceList {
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
