package exporter

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

const (
	// pauseFactor times a reading's duration must pass before the next starts, so that
	// readings take at most a tenth of the time.
	pauseFactor = 9
	// If the last reading took at most quickReading, a scrape waits for a new one: for up to
	// longestPause before it may start, and then for up to twice quickReading.
	quickReading, longestPause = 250 * time.Millisecond, time.Second
)

// maxAge is how long a reading that took so long is served. That is two rounds of
// reading and pausing, plus the longest scrape interval that Prometheus supports well.
func maxAge(took time.Duration) time.Duration { return 2*(1+pauseFactor)*took + 5*time.Minute }

// An ownerReader reads the owners in the background, and keeps the results for scrapes.
// A reading lists every QP, which can take much longer than a scrape may.
type ownerReader struct {
	config *Config

	mu      sync.Mutex
	running *reading // nil unless one is in progress
	// began, took and err describe the last reading that has ended.
	began   time.Time
	took    time.Duration
	err     error
	devices map[deviceKey]deviceOwners
}

// A reading is one call of [inventory.Host.Owners].
type reading struct {
	began time.Time
	done  chan struct{}
}

// A deviceKey follows a device through a rename, but not through a move to another
// namespace, which destroys its processes' objects.
type deviceKey struct {
	index uint32
	guid  rdmanl.GUID
	netns uint64
}

func keyOf(index uint32, guid rdmanl.GUID, ns *inventory.NetNS) deviceKey {
	if ns == nil {
		return deviceKey{index, guid, 0}
	}
	return deviceKey{index, guid, ns.Inode}
}

// deviceOwners is what is known of one device's owners.
type deviceOwners struct {
	// took and err are from the last attempt.
	took time.Duration
	err  error
	// rows are from the latest whole reading, which began at read.
	rows          ownerRows
	read, expires time.Time
}

// refresh starts a reading if one is due, and waits for it as long as a scrape should.
func (r *ownerReader) refresh(ctx context.Context, host *inventory.Host) {
	r.mu.Lock()
	pause := r.pauseLeft()
	nothingToServe := len(r.devices) == 0 || time.Since(r.began) > maxAge(r.took)
	waits := nothingToServe || r.took <= quickReading
	r.mu.Unlock()
	if waits && pause > 0 && pause <= longestPause {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	running := r.start(host)
	if running == nil || !waits {
		return
	}
	var tooSlow <-chan time.Time
	if !nothingToServe {
		tooSlow = time.After(time.Until(running.began.Add(2 * quickReading)))
	}
	select {
	case <-running.done:
	case <-tooSlow:
	case <-ctx.Done():
	}
}

func (r *ownerReader) pauseLeft() time.Duration {
	return time.Until(r.began.Add((1 + pauseFactor) * r.took))
}

// start starts a reading, unless one is in progress or the pause after the last is not
// over. It returns r.running.
func (r *ownerReader) start(host *inventory.Host) *reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil && r.pauseLeft() <= 0 {
		r.running = &reading{time.Now(), make(chan struct{})}
		go r.read(host, r.running.began)
	}
	return r.running
}

// read has no deadline, or a long list might never be whole. The Host gives up on a
// device that hangs, and closing it ends the call.
func (r *ownerReader) read(host *inventory.Host, began time.Time) {
	found, err := host.Owners(context.Background())
	took := time.Since(began)

	r.mu.Lock()
	defer r.mu.Unlock()
	devices := make(map[deviceKey]deviceOwners, len(found))
	if err != nil {
		maps.Copy(devices, r.devices) // A device that the list lacks may still be there.
	}
	for _, d := range found {
		key := keyOf(d.Index, d.NodeGUID, d.NetNS)
		known := r.devices[key]
		if reasonOf(d.Err) == reasonGone {
			known = deviceOwners{} // If it comes back, it has other objects.
		}
		known.took, known.err = d.Duration, d.Err
		// A driver such as mana can never list its QPs, but its other counts are whole.
		hasQPs := known.rows.detail != noQPs && began.Before(known.expires)
		if d.Err == nil || d.OnlyCMIDsShort || d.OnlyQPsShort && !hasQPs {
			known.rows, known.read, known.expires = rowsOf(d, r.config), began, began.Add(maxAge(took))
		}
		devices[key] = known
	}
	r.began, r.took, r.err, r.devices = began, took, err, devices
	close(r.running.done)
	r.running = nil
}

var errPending = errors.New("the owners are still to be read")

// send sends the owners of the devices that a scrape has found, and forgets the other
// devices. snapshot and listErr are the results of [inventory.Host.Snapshot].
func (r *ownerReader) send(out sink, snapshot *inventory.Snapshot, listErr error) ([]deviceStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if snapshot == nil {
		if errors.Is(listErr, errors.ErrUnsupported) {
			r.devices = nil // Indices start again when ib_core is loaded again.
		}
		return nil, listErr
	}
	var statuses []deviceStatus
	present := make(map[deviceKey]deviceOwners, len(r.devices))
	for _, d := range snapshot.Devices {
		key, labels := keyOf(d.Index, d.NodeGUID, d.NetNS), labelsOf(d.Name, d.NetNS)
		known, ok := r.devices[key]
		switch {
		case reasonOf(d.Err) == reasonGone:
			known, ok = deviceOwners{err: d.Err}, false
		case time.Now().Before(known.expires):
			device := out.of(labels)
			device.add(ownersAge, time.Since(known.read).Seconds())
			device.owners(known.rows)
		case known.err == nil:
			known.err = errPending
		}
		if ok {
			present[key] = r.devices[key]
		}
		statuses = append(statuses, deviceStatus{labels, known.took, known.err})
	}
	if listErr == nil {
		r.devices = present
	}
	return statuses, r.err
}
