//go:build integration && linux

package kernel

import (
	"cmp"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/wire"
)

// A meddler is the real Dialer, with ways to act at exact points of an exchange.
type meddler struct {
	nlsock.Dialer
	// beforeSend, if set, sees the requests of each datagram.
	beforeSend func(requests []wire.Message)
	// afterReceive, if set, sees each datagram. The kernel has by then built
	// the next one of a dump, but not the one after.
	afterReceive func(datagram []byte)
	// overflows, if set, counts the reads that fail with ENOBUFS.
	overflows *int
	// monitorBuffer, unless 0, replaces the size of a Monitor's queue.
	monitorBuffer int
	// inKernel, if set, counts the sends and the waits for an event that have
	// not yet returned.
	inKernel *atomic.Int32
}

func (m meddler) open(tb testing.TB) *rdmanl.Conn {
	tb.Helper()
	m.Dialer = test.Must(nlsock.NewDialer(0))(tb)
	return conntest.Open(tb, m)
}

func (m meddler) count(delta int32) {
	if m.inKernel != nil {
		m.inKernel.Add(delta)
	}
}

func (m meddler) Dial() (nlsock.Transport, error) {
	t, err := m.Dialer.Dial()
	return meddledTransport{t, m}, err
}

func (m meddler) Listen(group uint32, size int) (nlsock.Listener, error) {
	l, err := m.Dialer.Listen(group, cmp.Or(m.monitorBuffer, size))
	return meddledListener{l, m}, err
}

type meddledTransport struct {
	nlsock.Transport
	meddler meddler
}

func (t meddledTransport) Send(datagram []byte) error {
	if t.meddler.beforeSend != nil {
		t.meddler.beforeSend(wire.SplitMessages(datagram))
	}
	t.meddler.count(1)
	defer t.meddler.count(-1)
	return t.Transport.Send(datagram)
}

func (t meddledTransport) Receive(buf []byte) (int, error) {
	n, err := t.Transport.Receive(buf)
	if errors.Is(err, syscall.ENOBUFS) && t.meddler.overflows != nil {
		*t.meddler.overflows++
	}
	if err == nil && t.meddler.afterReceive != nil {
		t.meddler.afterReceive(buf[:n])
	}
	return n, err
}

type meddledListener struct {
	nlsock.Listener
	meddler meddler
}

func (l meddledListener) Await(buf []byte) (int, error) {
	l.meddler.count(1)
	defer l.meddler.count(-1)
	return l.Listener.Await(buf)
}
