//go:build integration && linux

package kernel

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// TestMissingDevice covers every method that names a device, and so every dump
// whose error comes inside NLMSG_DONE.
func TestMissingDevice(t *testing.T) {
	here := openFile(t, "/proc/self/ns/net")
	for _, m := range conntest.RequestMethods() {
		if _, ok := m.Request.FieldByName("DevIndex"); ok {
			refused(t, m.Func.Interface(), m.NewRequest(noSuchIndex, 1, int(here.Fd())), os.ErrNotExist, "no such device")
		}
	}
}

func TestMissingPort(t *testing.T) {
	dev := rdmatest.New(t)
	for _, m := range conntest.RequestMethods() {
		if _, ok := m.Request.FieldByName("PortIndex"); ok && m.Name != "Ports" {
			refused(t, m.Func.Interface(), m.NewRequest(dev.Index, 2, 0), os.ErrNotExist, "no such port ("+dev.Name+" has only port 1)")
		}
	}
	refused(t, (*rdmanl.Conn).Port, rdmanl.PortReq{DevIndex: dev.Index}, os.ErrNotExist, "no such port")
	refused(t, (*rdmanl.Conn).QP, rdmanl.QPReq{DevIndex: dev.Index, LQPN: 1}, os.ErrNotExist, "fetching one QP needs its port")
	refused(t, (*rdmanl.Conn).CMID, rdmanl.CMIDReq{DevIndex: dev.Index}, os.ErrNotExist, "fetching one CM ID needs its port")
	refused(t, (*rdmanl.Conn).QP, rdmanl.QPReq{DevIndex: dev.Index + 1000, LQPN: 1}, os.ErrNotExist, "no such device")
}

func TestMissingObjects(t *testing.T) {
	type C = *rdmanl.Conn
	d := rdmatest.New(t).Index
	refused(t, C.QP, rdmanl.QPReq{DevIndex: d, PortIndex: 1, LQPN: noSuchIndex}, os.ErrNotExist, "get QP 999999 of device")
	refused(t, C.QP, rdmanl.QPReq{DevIndex: d, PortIndex: 1, LQPN: 0}, os.ErrNotExist, "no such QP")
	refused(t, C.CMID, rdmanl.CMIDReq{DevIndex: d, PortIndex: 1}, os.ErrNotExist, "no such CM ID")
	refused(t, C.CQ, rdmanl.CQReq{DevIndex: d, CQN: noSuchIndex}, os.ErrNotExist, "no such CQ")
	refused(t, C.MR, rdmanl.MRReq{DevIndex: d, MRN: noSuchIndex}, os.ErrNotExist, "no such MR")
	refused(t, C.PD, rdmanl.PDReq{DevIndex: d, PDN: noSuchIndex}, os.ErrNotExist, "no such PD")
	if guest.KernelAtLeast(5, 13) { // TestUnprivileged has the older kernels' answer.
		refused(t, C.SRQ, rdmanl.SRQReq{DevIndex: d}, os.ErrNotExist, "no such SRQ")
		refused(t, C.Context, rdmanl.ContextReq{DevIndex: d, CtxN: noSuchIndex}, os.ErrNotExist, "no such context")
	}
	refused(t, C.QPCounter, rdmanl.QPCounterReq{DevIndex: d, PortIndex: 1}, os.ErrNotExist, "no such QP counter")
	refused(t, C.MRCounter, rdmanl.MRCounterReq{DevIndex: d, MRN: noSuchIndex}, os.ErrNotExist, "no such MR")
	refused(t, C.RawCQ, rdmanl.CQReq{DevIndex: d, CQN: noSuchIndex}, os.ErrNotExist, "no such raw CQ")
}

// TestUnsupported tells a driver that lacks a feature from a kernel that does.
func TestUnsupported(t *testing.T) {
	type C = *rdmanl.Conn
	dev := rdmatest.New(t)
	d, mr := dev.Index, dev.Hold(t, rdmatest.MRs, 1).IDs[0]
	var srq uint32
	if guest.KernelAtLeast(5, 13) {
		srq = dev.Hold(t, rdmatest.SRQs, 1).IDs[0]
	}
	for _, tt := range []struct {
		method, req  any
		major, minor int
		words        string
	}{
		{C.RawQPs, rdmanl.QPReq{DevIndex: d, PortIndex: gsiPort()}, 5, 10, "no raw form of QPs"},
		{C.RawQP, rdmanl.QPReq{DevIndex: d, PortIndex: 1, LQPN: 1}, 5, 11, "no raw form of QPs"},
		{C.RawCQs, rdmanl.CQReq{DevIndex: d}, 5, 10, "no raw form of CQs"},
		{C.RawCQ, rdmanl.CQReq{DevIndex: d}, 5, 10, "no raw form of CQs"},
		{C.RawMRs, rdmanl.MRReq{DevIndex: d}, 5, 10, "no raw form of MRs"},
		{C.RawMR, rdmanl.MRReq{DevIndex: d, MRN: mr}, 5, 10, "no raw form of MRs"},
		{C.RawSRQs, rdmanl.SRQReq{DevIndex: d}, 6, 12, "no raw form of SRQs"},
		{C.RawSRQ, rdmanl.SRQReq{DevIndex: d, SRQN: srq}, 6, 12, "no raw form of SRQs"},
		{C.NewDev, rdmanl.NewDevReq{DevIndex: d, DevName: "smi0", DevType: rdmanl.DevTypeSMI}, 6, 12, "no sub-devices of type SMI"},
		{C.DelDev, rdmanl.DelDevReq{DevIndex: d}, 6, 12, "not a sub-device"},
		{C.SetFRMRAgingPeriod, rdmanl.SetFRMRAgingPeriodReq{DevIndex: d, AgingPeriod: 5}, 7, 3, "no FRMR pools"},
		{C.SetFRMRPinnedHandles, rdmanl.SetFRMRPinnedHandlesReq{DevIndex: d, PinnedHandles: 5}, 7, 3, "no FRMR pools"},
	} {
		if !guest.KernelAtLeast(tt.major, tt.minor) {
			tt.words = "this kernel is too old"
		}
		refused(t, tt.method, tt.req, errors.ErrUnsupported, tt.words)
	}
	if pools := (rdmanl.FRMRPoolsReq{DevIndex: d}); guest.KernelAtLeast(7, 3) {
		test.Equal(t, "FRMR pools", fetch(t, C.FRMRPools, pools), nil)
	} else {
		tooOld(t, C.FRMRPools, pools)
	}
}

func TestVLAN(t *testing.T) {
	parent, _ := newNetdev(t)
	run(t, "ip", "link", "add", "link", parent, "name", "vlan5", "type", "vlan", "id", "5")
	req := rdmanl.NewLinkReq{DevName: "rxe5", LinkType: "rxe", NdevName: "vlan5"}
	refused(t, (*rdmanl.Conn).NewLink, req, errors.ErrUnsupported, "for a VLAN, use its parent")
}

func TestUnprivileged(t *testing.T) {
	dev := rdmatest.New(t)
	dev.Hold(t, rdmatest.MRs, 1)
	here := openFile(t, "/proc/self/ns/net")
	since := map[string][2]int{
		"Context": {5, 13}, "Contexts": {5, 13}, "SRQ": {5, 13}, "SRQs": {5, 13}, "CounterStatus": {5, 16}, "EnableCounters": {5, 16},
		"RawSRQ": {6, 12}, "RawSRQs": {6, 12}, "NewDev": {6, 12}, "DelDev": {6, 12},
		"FRMRPools": {7, 3}, "SetFRMRAgingPeriod": {7, 3}, "SetFRMRPinnedHandles": {7, 3},
	}
	withoutPrivilege(t, func() {
		for _, m := range conntest.RequestMethods() {
			_, err := attempt(t, m.Func.Interface(), m.NewRequest(dev.Index, 1, int(here.Fd())))
			isChange := m.Type.NumOut() == 1 || m.Name == "BindQP"
			switch v := since[m.Name]; {
			case !guest.KernelAtLeast(v[0], v[1]):
				conntest.WantError(t, err, errors.ErrUnsupported, "too old")
			case isChange || strings.HasPrefix(m.Name, "Raw"):
				conntest.WantError(t, err, os.ErrPermission, "CAP_NET_ADMIN")
			case err != nil && (m.Type.Out(0).Kind() == reflect.Slice || !errors.Is(err, os.ErrNotExist)):
				t.Errorf("%s: %v", m.Name, err)
			}
		}
		mr := fetch(t, (*rdmanl.Conn).MRs, rdmanl.MRReq{DevIndex: dev.Index})[0]
		test.Equal(t, "the MR", mr, rdmanl.MR{ID: mr.ID, Length: 64, PDN: mr.PDN, PID: mr.PID})
		for _, pd := range fetch(t, (*rdmanl.Conn).PDs, rdmanl.PDReq{DevIndex: dev.Index}) {
			test.Equal(t, "the PD's key", pd.LocalDMALKey, nil)
		}
	})
}
