package platform

import (
	"context"
	"iter"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// A Conn is what inventory uses of [rdmanl.Conn]. It is an interface so that tests
// can act between a real kernel's answers, and add those that rdmafake cannot give.
//
// Requests are never given the caller's context. A Conn would return when that
// ends, and the watchdog would then start another read of a device whose driver
// is still blocked in the last request.
type Conn interface {
	Sys() (rdmanl.Sys, error)
	Chardev(rdmanl.ChardevReq) (rdmanl.Chardev, error)
	Devices() ([]rdmanl.Device, error)
	Device(rdmanl.DeviceReq) (rdmanl.Device, error)
	Port(rdmanl.PortReq) (rdmanl.Port, error)
	Counters(rdmanl.CountersReq) ([]rdmanl.Counter, error)
	CounterStatus(rdmanl.CounterStatusReq) ([]rdmanl.CounterStatus, error)
	EnableCounters(rdmanl.EnableCountersReq) error
	QPCounters(rdmanl.QPCounterReq) ([]rdmanl.QPCounter, error)
	Resources(rdmanl.ResourcesReq) ([]rdmanl.ResourceCount, error)
	ContextsSeq(rdmanl.ContextReq) iter.Seq2[rdmanl.Context, error]
	PDsSeq(rdmanl.PDReq) iter.Seq2[rdmanl.PD, error]
	CQsSeq(rdmanl.CQReq) iter.Seq2[rdmanl.CQ, error]
	QPsSeq(rdmanl.QPReq) iter.Seq2[rdmanl.QP, error]
	MRsSeq(rdmanl.MRReq) iter.Seq2[rdmanl.MR, error]
	CMIDsSeq(rdmanl.CMIDReq) iter.Seq2[rdmanl.CMID, error]
	Close() error

	// WithStep returns a view whose lists call step before each datagram,
	// and end with its error. A list can take several passes, of which
	// the later ones yield next to nothing, so its caller cannot do this itself.
	WithStep(step func() error) Conn
	Subscribe() (Monitor, error)
}

// A Monitor is what inventory uses of [rdmanl.Monitor].
type Monitor interface {
	Receive() (rdmanl.Event, error)
	Close() error
}

type realConn struct{ *rdmanl.Conn }

func (c realConn) WithStep(step func() error) Conn {
	return realConn{c.WithContext(nlsock.WithProgress(context.Background(), step))}
}

func (c realConn) Subscribe() (Monitor, error) { return c.Monitor() }

// A borrowedDialer is one that a Conn uses, and leaves open when it is closed.
type borrowedDialer struct{ nlsock.Dialer }

func (borrowedDialer) Close() error { return nil }

// DialConn opens a Conn. Closing it leaves dialer open.
func DialConn(dialer nlsock.Dialer) (Conn, error) {
	c, err := hook.OpenConn(borrowedDialer{dialer})
	if err != nil {
		return nil, err
	}
	return realConn{c.(*rdmanl.Conn)}, nil
}
