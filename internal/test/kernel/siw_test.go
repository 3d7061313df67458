//go:build integration && siw && linux

package kernel

import (
	"errors"
	"slices"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestSIWLinks(t *testing.T)               { testLinks(t, "siw") }
func TestSIWEvents(t *testing.T)              { testEvents(t, "siw") }
func TestSIWPorts(t *testing.T)               { testPorts(t, rdmatest.NewSIW(t)) }
func TestSIWFaultBlockedDelLink(t *testing.T) { testBlockedDelLink(t, rdmatest.SIW) }

func TestSIWResources(t *testing.T) {
	dev := rdmatest.NewSIW(t)
	got := fetch(t, (*rdmanl.Conn).Device, rdmanl.DeviceReq{DevIndex: dev.Index})
	test.Equal(t, "Protocol", got.Protocol, "iw")
	test.Equal(t, "NodeType", rdmanl.NodeType(got.NodeType), rdmanl.NodeTypeRNIC)
	agree(t, []rdmanl.Device{got}, deviceRow, rdmaRows(t, "dev"))

	server := connectRping(t, dev, dev.Addr)
	ids, qps := verifyResources(t, dev)
	test.Equal(t, "the listener's address", ids[0].Src, server)
	// Here QP 1 is an ordinary QP.
	if !slices.ContainsFunc(qps, func(qp rdmanl.QP) bool { return qp.QPN == 1 && rdmanl.QPType(qp.Type) == rdmanl.QPTypeRC }) {
		t.Errorf("no RC QP has the number 1: %+v", qps)
	}
	refused(t, (*rdmanl.Conn).BindQP, rdmanl.BindQPReq{DevIndex: dev.Index, PortIndex: 1, LQPN: 1}, errors.ErrUnsupported, "no QP counters")
	refused(t, (*rdmanl.Conn).RawQPs, rdmanl.QPReq{DevIndex: dev.Index}, errors.ErrUnsupported, "no raw form")
}

func TestSIWUnsupported(t *testing.T) {
	type C = *rdmanl.Conn
	d := rdmatest.NewSIW(t).Index
	const noCounters = "no port counters"
	refused(t, C.Counters, rdmanl.CountersReq{DevIndex: d, PortIndex: 1}, errors.ErrUnsupported, noCounters)
	refused(t, C.CounterStatus, rdmanl.CounterStatusReq{DevIndex: d, PortIndex: 1}, errors.ErrUnsupported, noCounters)
	refused(t, C.EnableCounters, rdmanl.EnableCountersReq{DevIndex: d, PortIndex: 1}, errors.ErrUnsupported, noCounters)
	refused(t, C.SetAutoCounterMode, rdmanl.SetAutoCounterModeReq{DevIndex: d, PortIndex: 1, Mask: rdmanl.CounterMaskPID}, errors.ErrUnsupported, noCounters)
	refused(t, C.Chardev, rdmanl.ChardevReq{DevIndex: &d, PortIndex: 1, ChardevType: "umad"}, errors.ErrUnsupported, "no such node")
	test.Equal(t, "QP counters", fetch(t, C.QPCounters, rdmanl.QPCounterReq{DevIndex: d}), nil)

	rdmatest.ExclusiveMode(t)
	before := deviceNames(t, guest.OpenConn(t))
	refused(t, C.SetNetNS, rdmanl.SetNetNSReq{DevIndex: d, NetNSFD: int(newNetNS(t).Fd()), DevName: "moved"}, errors.ErrUnsupported, "the driver cannot move")
	test.Equal(t, "the devices afterwards", deviceNames(t, guest.OpenConn(t)), before)
}
