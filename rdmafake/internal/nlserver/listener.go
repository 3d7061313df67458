package nlserver

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmafake/internal/machine"
)

// maxQueued is about as many events as a Monitor's socket holds.
const maxQueued = 1000

// A listener is a socket that has joined a multicast group.
type listener struct {
	machine      *machine.Machine
	subscription machine.Listener
	// woken gets a value when any of the fields below changes.
	woken chan struct{}

	mu       sync.Mutex // is taken after the Machine's
	queued   [][]byte
	deadline time.Time
	closed   bool
	// As in netlink_overrun, a queue that fills up is congested: it drops events until it has
	// been emptied. overflowed makes the next Receive report that with ENOBUFS.
	congested, overflowed bool
}

func listen(m *machine.Machine, ns *machine.NetNS) (nlsock.Listener, error) {
	l := newListener(m, ns)
	l.subscription.Event = func(e rdmanl.Event) { l.deliver(encodeEvent(e)) }
	return l.start()
}

// newListener returns a listener whose subscription asks for nothing yet.
func newListener(m *machine.Machine, ns *machine.NetNS) *listener {
	l := &listener{machine: m, woken: make(chan struct{}, 1)}
	l.subscription = machine.Listener{NetNS: ns, Closed: l.shut}
	return l
}

func (l *listener) start() (nlsock.Listener, error) {
	if err := l.machine.Read(func() error { l.machine.Subscribe(&l.subscription); return nil }); err != nil {
		return nil, err
	}
	return l, nil
}

// update changes the listener and wakes its reader.
func (l *listener) update(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func encodeEvent(e rdmanl.Event) []byte {
	attrs := []wire.Attr{wire.U32(nldev.AttrDevIndex, e.DevIndex), wire.String(nldev.AttrDevName, e.DevName)}
	if e.Type == rdmanl.EventNetdevAttach {
		attrs = append(attrs, wire.U32(nldev.AttrPortIndex, e.Port), wire.U32(nldev.AttrNdevIndex, e.NdevIndex), wire.String(nldev.AttrNdevName, e.NdevName))
	}
	attrs = append(attrs, wire.U8(nldev.AttrEventType, uint8(e.Type)))
	return wire.JoinMessages(wire.Message{Type: nldev.ClientNLDEV<<10 | nldev.CmdMonitor, Payload: wire.JoinAttrs(attrs...)})
}

func (l *listener) deliver(datagram []byte) {
	l.update(func() {
		switch {
		case l.congested:
		case len(l.queued) == maxQueued:
			l.congested, l.overflowed = true, true
		default:
			l.queued = append(l.queued, datagram)
		}
	})
}

func (l *listener) Receive(buf []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return 0, os.ErrClosed
	case !l.deadline.IsZero() && !time.Now().Before(l.deadline):
		return 0, os.ErrDeadlineExceeded
	case l.overflowed:
		l.overflowed = false
		return 0, syscall.ENOBUFS
	case len(l.queued) == 0:
		return 0, nlsock.ErrEmpty
	}
	datagram := l.queued[0]
	l.queued = l.queued[1:]
	l.congested = l.congested && len(l.queued) > 0
	copy(buf, datagram)
	return len(datagram), nil
}

func (l *listener) Await(buf []byte) (int, error) {
	for {
		if n, err := l.Receive(buf); !errors.Is(err, nlsock.ErrEmpty) {
			return n, err
		}
		var expired <-chan time.Time
		l.mu.Lock()
		if !l.deadline.IsZero() {
			expired = time.After(time.Until(l.deadline))
		}
		l.mu.Unlock()
		select {
		case <-l.woken:
		case <-expired:
		}
	}
}

func (l *listener) SetDeadline(t time.Time) error {
	l.update(func() { l.deadline = t })
	return nil
}

func (l *listener) shut() { l.update(func() { l.closed = true }) }

func (l *listener) Close() error {
	l.shut()
	// This fails only if the Machine is closed, and then sends no more events.
	_ = l.machine.Read(func() error { l.machine.Unsubscribe(&l.subscription); return nil })
	return nil
}
