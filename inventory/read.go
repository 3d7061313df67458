package inventory

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/inventory/internal/watchdog"
)

// A readKind is a reason to read a device. The watchdog runs one read at a time for
// each pair of kind and device, so a long list of QPs does not delay a snapshot.
type readKind uint8

const (
	kindList readKind = iota
	kindSnapshot
	kindFindNetdev
	kindFindPCI
	kindFindElsewhere
	kindNetdevs
	kindPortStates
	kindOwners
	kindHolders
	kindGIDs
	kindRoCEv2Index
	kindOptionalCounters
	kindHostPart
)

type readKey struct {
	kind  readKind
	id    uint32 // a device's index, or for kindHostPart a Part
	stage stage
}

// A stepFunc tells the watchdog that a read makes progress. It fails once nobody
// waits for the read, which should then return.
type stepFunc = func() error

// A readFunc reads one device. If it hangs, the value that it last passed to
// save is its result, so it must not change that value afterwards.
type readFunc[T any] func(step stepFunc, d locate.Device, save func(T)) (T, error)

type readResult[T any] struct {
	value T
	watchdog.Result
}

// readDevices runs read for each device, under the watchdog. It returns as soon
// as ctx ends or the Host is closed, with that error for unfinished devices.
func readDevices[T any](ctx context.Context, h *Host, kind readKind, devices []locate.Device, read readFunc[T]) []readResult[T] {
	keys := make([]readKey, len(devices))
	for i, d := range devices {
		keys[i] = readKey{kind: kind, id: d.Index}
	}
	return readEach(ctx, h, keys, func(i int, step stepFunc, save func(T)) (T, error) { return read(step, devices[i], save) })
}

// readEach runs read once for each key, as readDevices does for each device.
func readEach[T any](ctx context.Context, h *Host, keys []readKey, read func(i int, step stepFunc, save func(T)) (T, error)) []readResult[T] {
	bounded, cancel := h.untilClosed(ctx)
	defer cancel()
	var mu sync.Mutex // A read that was given up can still save.
	values := make([]T, len(keys))
	outcomes := h.watchdog.Run(bounded, keys, func(i int, step stepFunc) error {
		save := func(value T) {
			mu.Lock()
			defer mu.Unlock()
			values[i] = value
		}
		value, err := read(i, step, save)
		save(value)
		return err
	})
	mu.Lock()
	defer mu.Unlock()
	results := make([]readResult[T], len(keys))
	for i, result := range outcomes {
		if errors.Is(result.Err, watchdog.ErrAbandoned) {
			result.Err = cmp.Or(h.ended(ctx), result.Err)
		}
		results[i] = readResult[T]{values[i], result}
	}
	return results
}

// readDevice is readDevices for one device, with no partial result.
func readDevice[T any](ctx context.Context, h *Host, kind readKind, d locate.Device, read func(stepFunc, locate.Device) (T, error)) (T, error) {
	result := readDevices(ctx, h, kind, []locate.Device{d}, func(step stepFunc, d locate.Device, _ func(T)) (T, error) {
		return read(step, d)
	})[0]
	return result.value, result.Err
}

// checkGone returns errGone if the device has gone away, and otherwise err,
// the result of reading it. It asks even if err is nil, because the files of a
// dying device go missing without an error. The result matches [os.ErrNotExist]
// only if the device has gone away.
func checkGone(d locate.Device, err error) error {
	if errors.Is(err, watchdog.ErrAbandoned) {
		return err
	}
	// The device may be back already, as from a pod that ended at once. A driver's ENOENT
	// matches os.ErrNotExist too, but only a missing device also matches EINVAL.
	if errors.Is(err, os.ErrNotExist) && errors.Is(err, syscall.EINVAL) {
		return errGone
	}
	_, probeErr := d.Sockets.Conn.Device(rdmanl.DeviceReq{DevIndex: d.Index})
	if errors.Is(probeErr, os.ErrNotExist) || errors.Is(probeErr, syscall.EINVAL) { // nldev_get_doit has no other cause for EINVAL.
		return errGone
	}
	return errs.AsFailure(errs.Worse(err, probeErr))
}
