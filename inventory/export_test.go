//go:build linux

package inventory

import (
	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/netdev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/platform"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
)

// Most tests are in package inventory_test, because rdmafake imports this package.
// This is what they need beyond its API.

var ErrGone = errGone

func DeviceError(name string, cause error) error {
	return deviceError(locate.Device{Device: rdmanl.Device{Name: name}}, cause)
}

func NewUnread(part Part, err error) Unread { return Unread{part, nil, kindOfError(err), err} }

func TrafficOf(p Port) Traffic { return Traffic(p.reading().Traffic()) }

func (h *Host) InInitialNamespace() bool { return h.locator.Home.IsInitial() }

// RemoveNetdevs makes h see no network interfaces. Each request about them gets err.
func (h *Host) RemoveNetdevs(err error) {
	h.locator.Home.Netdevs = func() netdev.Reader { return netdev.Failing(err) }
}

// WrapConn makes h send its requests to the result of wrap. step is nil except in lists.
func (h *Host) WrapConn(wrap func(k platform.Conn, step func() error) platform.Conn) {
	h.locator.Home.Conn = wrappedConn{wrap(h.locator.Home.Conn, nil), h.locator.Home.Conn, wrap}
}

type wrappedConn struct {
	platform.Conn
	inner platform.Conn
	wrap  func(platform.Conn, stepFunc) platform.Conn
}

func (k wrappedConn) WithStep(step stepFunc) platform.Conn {
	return k.wrap(k.inner.WithStep(step), step)
}

// SetMonitors makes h call open for each monitor.
func (h *Host) SetMonitors(open func() (platform.Monitor, error)) {
	h.locator.Home.Conn = monitoredConn{h.locator.Home.Conn, open}
}

type monitoredConn struct {
	platform.Conn
	open func() (platform.Monitor, error)
}

func (k monitoredConn) Subscribe() (platform.Monitor, error) { return k.open() }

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
