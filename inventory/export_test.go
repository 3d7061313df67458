//go:build linux

package inventory

import (
	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/errs"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/platform"
)

// Most tests are in package inventory_test, because rdmafake imports this package.
// This is what they need beyond its API.

type (
	Kernel  = platform.Conn
	Monitor = platform.Monitor
)

const (
	BurstTime    = burstTime
	HintPause    = hintPause
	PollsPerHint = pollsPerHint
	ListTries    = listTries
)

var (
	ErrGone           = errGone
	ErrTooManyUevents = errTooManyUevents
	AsFailure         = errs.AsFailure
)

func DeviceError(name string, cause error) error {
	return deviceError(listedDevice{Device: rdmanl.Device{Name: name}}, cause)
}

func TrafficOf(p Port) Traffic { return Traffic(p.reading().Traffic()) }

func (h *Host) InInitialNamespace() bool { return h.home.isInitial() }

// RemoveNetdevs makes h see no network interfaces. Each request about them gets err.
func (h *Host) RemoveNetdevs(err error) { h.home.links = platform.NoNetdevs{Err: err} }

// WrapKernel makes h send its requests to the result of wrap. step is nil except in lists.
func (h *Host) WrapKernel(wrap func(k Kernel, step func() error) Kernel) {
	h.home.kernel = wrappedKernel{wrap(h.home.kernel, nil), h.home.kernel, wrap}
}

type wrappedKernel struct {
	Kernel
	inner platform.Conn
	wrap  func(Kernel, stepFunc) Kernel
}

func (k wrappedKernel) WithStep(step stepFunc) Kernel { return k.wrap(k.inner.WithStep(step), step) }

// SetMonitors makes h call open for each monitor.
func (h *Host) SetMonitors(open func() (Monitor, error)) {
	h.home.kernel = monitoredKernel{h.home.kernel, open}
}

type monitoredKernel struct {
	Kernel
	open func() (Monitor, error)
}

func (k monitoredKernel) Subscribe() (Monitor, error) { return k.open() }

// SetCoreLoaded makes a transient h call loaded to learn whether ib_core is loaded.
func (h *Host) SetCoreLoaded(loaded func() bool) { h.system = systemWithCore{h.system, loaded} }

type systemWithCore struct {
	platform.System
	loaded func() bool
}

func (s systemWithCore) CoreLoaded() bool { return s.loaded() }

// SetListeners makes h call open for each socket for uevents or link notices.
func (h *Host) SetListeners(open func(nlsock.Broadcast) (nlsock.Listener, error)) {
	h.namespace = listeningNamespace{h.namespace, open}
}

type listeningNamespace struct {
	platform.Namespace
	open func(nlsock.Broadcast) (nlsock.Listener, error)
}

func (n listeningNamespace) Listen(b nlsock.Broadcast) (nlsock.Listener, error) { return n.open(b) }
