package inventory

import (
	"context"
	"iter"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nlsock"
)

// kernel is what this package uses of [rdmanl.Conn]. It is an interface so that tests
// can act between a real kernel's answers, and add those that rdmafake cannot give.
//
// Requests are never given the caller's context. A Conn would return when that
// ends, and the watchdog would then start another read of a device whose driver
// is still blocked in the last request.
type kernel interface {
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
	SRQsSeq(rdmanl.SRQReq) iter.Seq2[rdmanl.SRQ, error]
	CMIDsSeq(rdmanl.CMIDReq) iter.Seq2[rdmanl.CMID, error]
	Close() error

	// withStep returns a view whose lists call step before each datagram,
	// and end with its error. A list can take several passes, of which
	// the later ones yield next to nothing, so its caller cannot do this itself.
	withStep(step stepFunc) kernel
	subscribe() (monitor, error)
}

// monitor is what this package uses of [rdmanl.Monitor].
type monitor interface {
	Receive() (rdmanl.Event, error)
	Close() error
}

// conn is the real kernel.
type conn struct{ *rdmanl.Conn }

func (c conn) withStep(step stepFunc) kernel {
	return conn{c.WithContext(nlsock.WithProgress(context.Background(), step))}
}

func (c conn) subscribe() (monitor, error) { return c.Monitor() }
