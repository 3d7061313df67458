package inventory

import (
	"iter"

	"github.com/rdmanl/rdmanl"
)

// kernel is what this package uses of [rdmanl.Conn].
type kernel interface {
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
	Monitor() (*rdmanl.Monitor, error)
	Close() error
}
