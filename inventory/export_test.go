//go:build linux

package inventory

import (
	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// Most tests are in package inventory_test, because rdmafake imports this package.
// This is what they need beyond its API.

type (
	Kernel  = platform.Conn
	Monitor = platform.Monitor
)

var ErrGone = errGone

func DeviceError(name string, cause error) error {
	return deviceError(locate.Device{Device: rdmanl.Device{Name: name}}, cause)
}

func NewUnread(part Part, err error) Unread { return Unread{part, nil, kindOfError(err), err} }

func TrafficOf(p Port) Traffic { return Traffic(p.reading().Traffic()) }

func (h *Host) InInitialNamespace() bool { return h.locator.Home.IsInitial() }

// RemoveNetdevs makes h see no network interfaces. Each request about them gets err.
func (h *Host) RemoveNetdevs(err error) {
	h.locator.Home.Netdevs = func() platform.Netdevs { return platform.NoNetdevs{Err: err} }
}

// WrapKernel makes h send its requests to the result of wrap. step is nil except in lists.
func (h *Host) WrapKernel(wrap func(k Kernel, step func() error) Kernel) {
	h.locator.Home.Conn = wrappedKernel{wrap(h.locator.Home.Conn, nil), h.locator.Home.Conn, wrap}
}

type wrappedKernel struct {
	Kernel
	inner platform.Conn
	wrap  func(Kernel, stepFunc) Kernel
}

func (k wrappedKernel) WithStep(step stepFunc) Kernel { return k.wrap(k.inner.WithStep(step), step) }

// SetMonitors makes h call open for each monitor.
func (h *Host) SetMonitors(open func() (Monitor, error)) {
	h.locator.Home.Conn = monitoredKernel{h.locator.Home.Conn, open}
}

type monitoredKernel struct {
	Kernel
	open func() (Monitor, error)
}

func (k monitoredKernel) Subscribe() (Monitor, error) { return k.open() }

// SetCoreLoaded makes a transient h call loaded to learn whether ib_core is loaded.
func (h *Host) SetCoreLoaded(loaded func() bool) {
	h.locator.System = systemWithCore{h.locator.System, loaded}
}

type systemWithCore struct {
	platform.System
	loaded func() bool
}

func (s systemWithCore) CoreLoaded() bool { return s.loaded() }

// SetListeners makes h call open for each socket for uevents or link notices.
func (h *Host) SetListeners(open func(nlsock.Broadcast) (nlsock.Listener, error)) {
	h.locator.Namespace = listeningNamespace{h.locator.Namespace, open}
}

type listeningNamespace struct {
	platform.Namespace
	open func(nlsock.Broadcast) (nlsock.Listener, error)
}

func (n listeningNamespace) Listen(b nlsock.Broadcast) (nlsock.Listener, error) { return n.open(b) }
