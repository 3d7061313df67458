//go:build integration && adapter && linux

package kernel

import (
	"errors"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/internal/wire"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// adapterNamespaces is the host's namespace and a new one.
type adapterNamespaces struct {
	t           *testing.T
	here, there *rdmanl.Conn
	home, away  int // their descriptors
}

func adapterNewNamespaces(t *testing.T) adapterNamespaces {
	ns := newNetNS(t)
	return adapterNamespaces{t, guest.OpenConn(t), openIn(t, ns), int(openFile(t, "/proc/self/ns/net").Fd()), int(ns.Fd())}
}

func (n adapterNamespaces) want(here, there []string) {
	n.t.Helper()
	test.Equal(n.t, "the devices here", deviceNames(n.t, n.here), here)
	test.Equal(n.t, "the devices there", deviceNames(n.t, n.there), there)
}

func TestAdapterSetNetNS(t *testing.T) {
	dev := adaptertest.New(t)
	rdmatest.ExclusiveMode(t)
	n, move := adapterNewNamespaces(t), (*rdmanl.Conn).SetNetNS

	do(t, move, rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: n.away})
	n.want(nil, []string{dev.Name})
	for _, name := range []string{"", "gone"} {
		refused(t, move, rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: n.home, DevName: name}, os.ErrNotExist, "no such device")
	}
	// No thread is in the namespace of n.there.
	test.Check(t, n.there.SetNetNS(rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: n.home}))
	n.want([]string{dev.Name}, nil)

	do(t, move, rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: n.away, DevName: "moved"})
	n.want(nil, []string{"moved"})
	qps, err := n.there.QPs(rdmanl.QPReq{DevIndex: dev.Index})
	test.Check(t, err)
	test.Equal(t, "the QPs there", qps, adapterQPs(false))
	test.Check(t, n.there.SetNetNS(rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: n.home, DevName: "back"}))
	n.want([]string{"back"}, nil)

	do(t, move, rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: n.home, DevName: "stayed"})
	n.want([]string{"stayed"}, nil)
	do(t, move, rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: n.away, DevName: "stayed"})
	n.want(nil, []string{"stayed"})
	test.Check(t, n.there.DelLink(rdmanl.DelLinkReq{DevIndex: dev.Index}))
}

func TestAdapterSetNetNSNameTaken(t *testing.T) {
	first, second, third := adaptertest.New(t), adaptertest.New(t), adaptertest.New(t)
	rdmatest.ExclusiveMode(t)
	n, move := adapterNewNamespaces(t), (*rdmanl.Conn).SetNetNS
	do(t, move, rdmanl.SetNetNSReq{DevIndex: first.Index, NetNSFD: n.away, DevName: "taken"})

	req := rdmanl.SetNetNSReq{DevIndex: second.Index, NetNSFD: n.away, DevName: "taken"}
	refused(t, move, req, os.ErrExist, `another device is named "taken"`)
	n.want([]string{second.Name, third.Name}, []string{"taken"})
	err := n.there.SetNetNS(rdmanl.SetNetNSReq{DevIndex: first.Index, NetNSFD: n.home, DevName: second.Name})
	conntest.WantError(t, err, os.ErrExist, "another device is named")
	n.want([]string{second.Name, third.Name}, []string{"taken"})

	// A name that is in use only where the device comes from.
	req.DevName = third.Name
	if guest.KernelAtLeast(7, 3) {
		do(t, move, req)
		n.want([]string{third.Name}, []string{"taken", third.Name})
		refused(t, move, rdmanl.SetNetNSReq{DevIndex: third.Index, NetNSFD: n.away}, os.ErrExist, "set DevName")
		test.Check(t, n.there.DelLink(rdmanl.DelLinkReq{DevIndex: second.Index}))
	} else {
		refused(t, move, req, os.ErrExist, "another device is named")
		n.want([]string{second.Name, third.Name}, []string{"taken"})
	}
	test.Check(t, n.there.DelLink(rdmanl.DelLinkReq{DevIndex: first.Index}))
}

// Before 7.3 these moves fail after the kernel has renamed the device.
func TestAdapterSetNetNSFailureKeepsName(t *testing.T) {
	dev, move := adaptertest.New(t), (*rdmanl.Conn).SetNetNS
	t.Run("shared", func(t *testing.T) {
		n := adapterNewNamespaces(t)
		for _, name := range []string{"", "moved"} {
			refused(t, move, rdmanl.SetNetNSReq{DevIndex: dev.Index, NetNSFD: n.away, DevName: name}, errors.ErrUnsupported, "shared namespace mode")
			n.want([]string{dev.Name}, []string{dev.Name})
		}
	})
	t.Run("immovable", func(t *testing.T) {
		rdmatest.ExclusiveMode(t)
		n := adapterNewNamespaces(t)
		test.Check(t, n.here.NewDev(rdmanl.NewDevReq{DevIndex: dev.Index, DevName: "sub", DevType: rdmanl.DevTypeSMI}))
		sub := fetch(t, (*rdmanl.Conn).DeviceByName, "sub")
		for _, name := range []string{"", "moved"} {
			refused(t, move, rdmanl.SetNetNSReq{DevIndex: sub.Index, NetNSFD: n.away, DevName: name}, errors.ErrUnsupported, "the driver cannot move")
			n.want([]string{dev.Name, "sub"}, nil)
		}
	})
}

// The device is away for one request of a call, each in turn, and back for the next.
func TestAdapterDeviceLeavesAndReturns(t *testing.T) {
	d := adaptertest.New(t).Index
	rdmatest.ExclusiveMode(t)
	n := adapterNewNamespaces(t)
	var sends, awayFor int
	var away bool
	moveTo := func(there bool) {
		switch {
		case there && !away:
			test.Check(t, n.here.SetNetNS(rdmanl.SetNetNSReq{DevIndex: d, NetNSFD: n.away}))
		case away && !there:
			test.Check(t, n.there.SetNetNS(rdmanl.SetNetNSReq{DevIndex: d, NetNSFD: n.home}))
		}
		away = there
	}
	c := meddler{beforeSend: func([]wire.Message) {
		sends++
		moveTo(sends == awayFor)
	}}.open(t)

	for name, call := range map[string]func() error{
		"Device":        func() error { return test.ErrOf(c.Device(rdmanl.DeviceReq{DevIndex: d})) },
		"Ports":         func() error { return test.ErrOf(c.Ports(rdmanl.PortReq{DevIndex: d})) },
		"Counters":      func() error { return test.ErrOf(c.Counters(rdmanl.CountersReq{DevIndex: d, PortIndex: 1})) },
		"CounterStatus": func() error { return test.ErrOf(c.CounterStatus(rdmanl.CounterStatusReq{DevIndex: d, PortIndex: 1})) },
		"CQs":           func() error { return test.ErrOf(c.CQs(rdmanl.CQReq{DevIndex: d})) },
		"a port's QPs":  func() error { return test.ErrOf(c.QPs(rdmanl.QPReq{DevIndex: d, PortIndex: 1})) },
		"RawCQs":        func() error { return test.ErrOf(c.RawCQs(rdmanl.CQReq{DevIndex: d})) },
		"SetDim":        func() error { return c.SetDim(rdmanl.SetDimReq{DevIndex: d}) },
	} {
		for awayFor = 1; ; awayFor++ {
			sends = 0
			err := call()
			moveTo(false)
			if sends < awayFor {
				test.Check(t, err)
				break
			}
			if err != nil && !errors.Is(err, os.ErrNotExist) {
				t.Errorf("%s, with the device away for request %d: %v", name, awayFor, err)
			}
		}
	}
}
