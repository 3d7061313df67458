package rdmanl

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// An Event is a change that RDMA netlink announces. It announces neither port
// states nor moves between namespaces. Package inventory's Watch learns of most of
// those from uevents and link notices.
type Event struct {
	// Type says what happened. Later kernels may add types.
	Type EventType
	// DevIndex and DevName identify the device. DevName is empty, and DevIndex
	// meaningless, for [EventNetdevRename], and for an [EventNetdevAttach]
	// whose netdev is in another namespace.
	DevIndex uint32
	DevName  string
	// Port is zero except when a netdev is attached or detached.
	Port uint32
	// NdevIndex and NdevName are zero except when a netdev is attached or
	// renamed.
	NdevIndex uint32
	NdevName  string
}

// A Monitor receives events. It is safe for concurrent use. The zero Monitor
// behaves as a closed one.
type Monitor struct {
	listener nlsock.Listener
	// ctx ends, with the reason as its cause, when the Monitor does.
	ctx    context.Context
	cancel context.CancelCauseFunc
	close  func() error

	mu     sync.Mutex // held while receiving
	events *nlsock.Subscription
}

// monitorBuffer is doubled by the kernel, and then holds about 1,000 events:
// enough for 256 devices to come and go unread.
const monitorBuffer = 512 << 10

// Monitor starts to receive the events of devices that belong to the Conn's
// namespace. In shared mode they all belong to the initial one, so that a
// Monitor anywhere else gets no events. Queueing starts before it returns: call
// it first, then list what exists.
//
// The Monitor outlives the Conn, but not the context of a view made by
// [Conn.WithContext]. It needs Linux 6.12, or 7.3 for renames, and no privilege.
// Its queue holds about 1,000 events; without CAP_NET_ADMIN, net.core.rmem_max may
// cut that to about 400.
func (c *Conn) Monitor() (*Monitor, error) {
	// Older kernels let root join the group, and then never send to it.
	r := &request{op: "monitor events", cmd: cmdSysGet}
	sys, err := read(c, r, decodeSys)
	if err != nil {
		return nil, err
	}
	if !sys.Monitor {
		return nil, &Error{Op: r.op, cause: because(errors.ErrUnsupported,
			"this kernel sends no RDMA events (use Linux 6.12 or later, or poll)")}
	}
	dialer, err := c.pool.Dialer()
	if err != nil {
		return nil, c.diagnose(r, err)
	}
	listener, err := dialer.Listen(groupNotify, monitorBuffer)
	if err != nil {
		return nil, c.diagnose(r, err)
	}
	m := &Monitor{listener: listener, events: nlsock.Subscribe(listener), close: sync.OnceValue(listener.Close)}
	m.ctx, m.cancel = context.WithCancelCause(c.ctx)
	context.AfterFunc(m.ctx, func() { _ = m.close() }) // Close reports the error.
	return m, nil
}

// Receive waits for the next event, until the deadline or Close. After an error
// that matches [ErrEventsLost], [ErrMalformed] or [os.ErrDeadlineExceeded] it can
// be called again.
func (m *Monitor) Receive() (Event, error) {
	const op = "receive event"
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.ended(); err != nil {
		return Event{}, systemError(op, err)
	}
	payload, err := m.events.Next(cmdMonitor.messageType())
	if err == nil {
		d := newDecoder()
		defer d.release()
		event := decodeEvent(d, payload)
		if err = d.err; err == nil {
			return event, nil
		}
	}
	if errors.Is(err, nlsock.ErrOverflow) {
		return Event{}, &Error{Op: op, Errno: syscall.ENOBUFS, cause: because(ErrEventsLost,
			"the queue overflowed and events were lost (list the devices again)")}
	}
	return Event{}, m.fail(op, err)
}

// SetDeadline limits every Receive, including one that is already waiting. The
// zero time removes the limit.
func (m *Monitor) SetDeadline(t time.Time) error {
	err := m.ended()
	if err == nil {
		err = m.listener.SetDeadline(t)
	}
	if err != nil {
		return m.fail("set deadline", err)
	}
	return nil
}

// Close releases the Monitor. A waiting Receive, and every later one, fails with
// an error that matches [os.ErrClosed]. Closing again does nothing.
func (m *Monitor) Close() error {
	if m.ctx == nil {
		return nil
	}
	m.cancel(os.ErrClosed)
	if err := m.close(); err != nil {
		return systemError("close monitor", err)
	}
	return nil
}

// ended returns os.ErrClosed or the context's error, once the Monitor has ended.
func (m *Monitor) ended() error {
	if m.ctx == nil || errors.Is(context.Cause(m.ctx), os.ErrClosed) {
		return os.ErrClosed
	}
	return m.ctx.Err()
}

// fail reports err, or why the Monitor has ended if it has. A socket that is
// closed during a read gives an error that does not match os.ErrClosed.
func (m *Monitor) fail(op string, err error) error {
	if ended := m.ended(); ended != nil {
		err = ended
	}
	return systemError(op, err)
}

func decodeEvent(d *decoder, b []byte) (e Event) {
	d.require(b, attrEventType)
	for w := d.walk(b); w.next(); {
		switch w.typ() {
		case attrEventType:
			e.Type = EventType(w.u8())
		case attrDevIndex:
			e.DevIndex = w.u32()
		case attrDevName:
			e.DevName = w.string()
		case attrPortIndex:
			e.Port = w.u32()
		case attrNdevIndex:
			e.NdevIndex = w.u32()
		case attrNdevName:
			e.NdevName = w.string()
		}
	}
	return e
}

// An EventType says what an [Event] is about. A new device sends EventRegister,
// then EventNetdevAttach for each port that has a netdev. A removed one sends
// only EventUnregister. The two renames need Linux 7.3.
type EventType uint8

// The values of [EventType].
const (
	EventRegister     EventType = 0 // RDMA_REGISTER_EVENT
	EventUnregister   EventType = 1 // RDMA_UNREGISTER_EVENT
	EventNetdevAttach EventType = 2 // RDMA_NETDEV_ATTACH_EVENT
	EventNetdevDetach EventType = 3 // RDMA_NETDEV_DETACH_EVENT
	EventRename       EventType = 4 // RDMA_RENAME_EVENT
	EventNetdevRename EventType = 5 // RDMA_NETDEV_RENAME_EVENT
)

var eventTypeNames = names[EventType]{
	EventRegister:     "REGISTER",
	EventUnregister:   "UNREGISTER",
	EventNetdevAttach: "NETDEV_ATTACH",
	EventNetdevDetach: "NETDEV_DETACH",
	EventRename:       "RENAME",
	EventNetdevRename: "NETDEV_RENAME",
}

// String returns a name such as "NETDEV_ATTACH", or the number if it has none.
func (v EventType) String() string { return eventTypeNames.format(v) }
