package rdmanl

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A Counter is one hardware counter.
type Counter struct {
	// Name is the driver's name for it.
	Name string
	// Value is its count, in a unit of the driver's choosing.
	Value uint64
}

// CountersReq is the argument of [Conn.Counters].
type CountersReq struct {
	// DevIndex and PortIndex select the port.
	DevIndex  uint32
	PortIndex uint32
}

// Counters returns a port's hardware counters, less the optional ones that are
// off. They include what QP counters have counted. It needs no privilege, and a
// driver that has counters: rxe and most hardware, but not siw.
//
// If the driver has no counters, the error matches [errors.ErrUnsupported]. Before
// Linux 5.16 it is EINVAL, the same as for a failure to read them. A driver with
// some 200 counters overflows the kernel's reply, which gives EMSGSIZE. After
// either errno, package inventory reads sysfs instead.
//
// The kernel queries each of the port's [QPCounter]s once for every counter in
// the result. On hardware each query is a firmware command.
func (c *Conn) Counters(req CountersReq) ([]Counter, error) {
	counters, err := readBare(c, req.request(), decodeCounters)
	if err != nil {
		r := req.request()
		r.explain = req.explain
		return nil, c.diagnose(r, err)
	}
	return counters, nil
}

func (req CountersReq) request() *request {
	return &request{op: "get counters of", cmd: cmdStatGet, attrs: onPort(req.DevIndex, req.PortIndex)}
}

// explain tells a driver without counters from one that failed to read them.
func (req CountersReq) explain(c *Conn, refusal *nlsock.KernelError) cause {
	if refusal.Errno != syscall.EINVAL {
		return cause{}
	}
	switch _, err := c.CounterStatus(CounterStatusReq(req)); {
	case err == nil:
		return because(nil, "the driver failed to read its counters (see the kernel's log)")
	case errors.Is(err, errOldKernel):
		return because(nil, "the driver has no counters or failed to read them (before Linux 5.16 the kernel does not say which)")
	case errors.Is(err, errors.ErrUnsupported):
		return lacks(portCounters)
	case errors.Is(err, os.ErrNotExist):
		return noDevice
	}
	return cause{}
}

const portCounters = "port counters"

func decodeCounters(d *decoder, b []byte) []Counter {
	return entries(d.require(b, attrStatHWCounters), attrStatHWCounterEntry, decodeCounter)
}

func decodeCounter(d *decoder, b []byte) (c Counter) {
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrStatHWCounterEntryName:
			c.Name = w.string()
		case attrStatHWCounterEntryValue:
			c.Value = w.u64()
		}
	}
	return c
}

// A CounterStatus says whether one of a port's counters is counting.
type CounterStatus struct {
	// Name is the [Counter.Name].
	Name string
	// Index identifies it to [Conn.EnableCounters]. It is not a position in
	// the result of [Conn.Counters].
	Index uint32
	// Optional reports whether it can be turned on and off.
	Optional bool
	// Enabled is true for every counter that is not optional.
	Enabled bool
}

// CounterStatusReq is the argument of [Conn.CounterStatus].
type CounterStatusReq struct {
	// DevIndex and PortIndex select the port.
	DevIndex  uint32
	PortIndex uint32
}

// CounterStatus lists all of a port's counters, on or off. It needs no
// privilege, Linux 5.16, and a driver that has counters.
func (c *Conn) CounterStatus(req CounterStatusReq) ([]CounterStatus, error) {
	return read(c, req.request(), decodeCounterStatuses)
}

func (req CounterStatusReq) request() *request {
	return &request{
		op: "get counter status of", cmd: cmdStatGetStatus, attrs: onPort(req.DevIndex, req.PortIndex),
		explain: driverLacks(portCounters),
	}
}

func decodeCounterStatuses(d *decoder, b []byte) []CounterStatus {
	return entries(d.require(b, attrStatHWCounters), attrStatHWCounterEntry, decodeCounterStatus)
}

func decodeCounterStatus(d *decoder, b []byte) CounterStatus {
	s := CounterStatus{Enabled: true}
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrStatHWCounterEntryName:
			s.Name = w.string()
		case attrStatHWCounterIndex:
			s.Index = w.u32()
		case attrStatHWCounterDynamic:
			s.Optional, s.Enabled = true, w.bool()
		}
	}
	return s
}

// EnableCountersReq is the argument of [Conn.EnableCounters].
type EnableCountersReq struct {
	// DevIndex and PortIndex select the port.
	DevIndex  uint32
	PortIndex uint32
	// Indices is the whole set of optional counters to have on, each by its
	// [CounterStatus.Index]. Nil or empty turns them all off.
	Indices []uint32
}

// maxIndices is how many u32 attributes fit into one nest.
const maxIndices = (1<<16 - 1 - attrHeaderLen) / (attrHeaderLen + 4)

// EnableCounters turns the given optional counters on, and all others off. If
// the driver fails part of the way, the previous set is restored. It needs
// CAP_NET_ADMIN, Linux 5.16, and a driver with optional counters: mlx5.
func (c *Conn) EnableCounters(req EnableCountersReq) error {
	if len(req.Indices) > maxIndices {
		return req.request(nil).refuse("Indices has %d entries (a request holds at most %d)", len(req.Indices), maxIndices)
	}
	req.Indices = slices.Clone(req.Indices) // The change may outlast the call.
	r := req.request(req.Indices)
	return c.runToEnd(r, func(c *Conn) error {
		status := CounterStatusReq{DevIndex: req.DevIndex, PortIndex: req.PortIndex}.request()
		status.op = r.op
		before, err := read(c, status, decodeCounterStatuses)
		if err != nil {
			return err
		}
		if err = c.roundTrip(r, nlsock.Reply, nil); err == nil {
			return nil
		}
		var wasOn []uint32
		for _, s := range before {
			if s.Optional && s.Enabled {
				wasOn = append(wasOn, s.Index)
			}
		}
		// Best effort: the first failure is the one to report.
		_ = c.roundTrip(req.request(wasOn), nlsock.Reply, nil)

		failed := *r
		failed.explain = causes{syscall.EINVAL: checkOptional(before, req.Indices)}.explain
		return c.diagnose(&failed, err)
	})
}

func (req EnableCountersReq) request(indices []uint32) *request {
	var nest attrs
	for _, index := range indices {
		nest = nest.u32(attrStatHWCounterIndex, index)
	}
	return &request{
		op: "enable counters of", cmd: cmdStatSet,
		attrs: onPort(req.DevIndex, req.PortIndex).nest(attrStatHWCounters, nest),
	}
}

// checkOptional finds an index that is not an optional counter's.
func checkOptional(all []CounterStatus, indices []uint32) cause {
	if !slices.ContainsFunc(all, func(s CounterStatus) bool { return s.Optional }) {
		return lacks("optional counters")
	}
	for _, index := range indices {
		if !slices.ContainsFunc(all, func(s CounterStatus) bool { return s.Optional && s.Index == index }) {
			return because(os.ErrInvalid, "index %d is not an optional counter's (CounterStatus lists them)", index)
		}
	}
	return cause{}
}
