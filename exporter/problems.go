package exporter

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/inventory"
)

// eventHold is how long an event keeps its series. Package health reports it once, and
// every Prometheus server must see it for long enough to raise an alert.
const eventHold = 15 * time.Minute

// A judge presents the reports of package health, and keeps what the next one needs.
type judge struct {
	logger   *slog.Logger
	baseline atomic.Pointer[inventory.Snapshot]

	mu sync.Mutex
	// known has the problems that have been logged, each with the end of its hold. That is
	// zero for a problem that is no event.
	known map[problemKey]time.Time
}

// A problemKey is the labels of a problem's series. Several problems can have the same.
type problemKey struct {
	device                    deviceLabels
	port, pciAddress, counter string
	category
}

// A category is the labels of a series of rdma_unchecked.
type category struct {
	kind     health.Kind
	severity health.Severity
}

// send judges a snapshot, which came with listErr, against the baseline earlier.
func (j *judge) send(ctx context.Context, out sink, earlier, snapshot *inventory.Snapshot, listErr error) {
	noRDMA := snapshot == nil && errors.Is(listErr, errors.ErrUnsupported)
	// One client's short deadline must not leave the others with less to compare.
	inTime := ctx.Err() == nil
	var report health.Report
	if snapshot == nil && !noRDMA {
		report = health.Failure(listErr)
	} else if report = health.Check(snapshot, earlier, nil); inTime {
		j.baseline.Store(report.Baseline)
	}
	if snapshot != nil && !seesNodes(snapshot) {
		report = withNodesHidden(report)
	}

	listed := listErr == nil || noRDMA
	counts := map[health.Severity]float64{health.Warning: 0, health.Critical: 0}
	for p := range j.update(report.Problems, listed && inTime) {
		out.of(p.device).add(problem, 1, p.port, p.pciAddress, p.counter, string(p.kind), string(p.severity))
		counts[p.severity]++
	}
	if listed {
		for severity, n := range counts {
			out.add(problemCount, n, string(severity))
		}
	}
	hidden := make(map[category]float64)
	for _, u := range report.Unchecked {
		if u.Reason == health.Hidden {
			hidden[category{u.Kind, u.Severity}]++
		}
	}
	for c, n := range hidden {
		out.add(unchecked, n, string(c.kind), string(c.severity))
	}
}

// update logs the new problems, and returns those found together with the events that are still
// held. Only a whole reading shows that a problem has ended.
func (j *judge) update(found []health.Problem, whole bool) map[problemKey]bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.known == nil {
		j.known = make(map[problemKey]time.Time)
	}
	now, present := time.Now(), make(map[problemKey]bool)
	for _, p := range found {
		key := problemKey{
			labelsOf(p.Device, p.NetNS), formatNonNil(p.Port, decimal), LabelValue(p.PCIAddress), LabelValue(p.Counter),
			category{p.Kind, p.Severity},
		}
		until, logged := j.known[key]
		if !logged {
			j.logger.Warn("Problem found", "kind", p.Kind, "severity", p.Severity, "place", p.Place.String(), "problem", p.Message)
		}
		if p.Event {
			until = now.Add(eventHold)
		}
		j.known[key], present[key] = until, true
	}
	for key, until := range j.known {
		if now.Before(until) {
			present[key] = true
		} else if whole && !present[key] {
			delete(j.known, key)
		}
	}
	return present
}

// seesNodes reports whether this process's /dev has any RDMA node. In a container or with
// systemd's PrivateDevices it has none, whatever the host's has.
func seesNodes(s *inventory.Snapshot) bool {
	return slices.ContainsFunc(s.Devices, func(d inventory.Device) bool {
		return slices.ContainsFunc(d.Nodes, func(n inventory.Node) bool { return !n.Missing })
	})
}

// withNodesHidden lists the missing nodes as unchecked, and not as problems.
func withNodesHidden(r health.Report) health.Report {
	var problems []health.Problem
	for _, p := range r.Problems {
		if p.Kind == health.DevNodeMissing {
			r.Unchecked = append(r.Unchecked, health.Unchecked{Kind: p.Kind, Severity: p.Severity, Place: p.Place, Reason: health.Hidden})
		} else {
			problems = append(problems, p)
		}
	}
	r.Problems = problems
	return r
}
