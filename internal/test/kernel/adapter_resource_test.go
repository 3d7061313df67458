//go:build integration && adapter && linux

package kernel

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// The numbers of the adapter's own QPs, beside 0 and 1.
const (
	adapterRC       = 0x100 // port 1
	adapterSecondRC = 0x101 // port 1
	adapterUC       = 0x102 // port 2
	adapterUD       = 0x103 // port 2
	adapterXRC      = 0x104 // port 1
	adapterPortless = 0x105
	adapterUMR      = 0x200 // port 1, the driver's
	adapterDCI      = 0x201 // port 2, the driver's
)

// adapterDriver is what the adapter says about each object.
func adapterDriver(kind string, number uint32) []rdmanl.Driver {
	hex := test.Ptr(rdmanl.PrintTypeHex)
	return []rdmanl.Driver{
		{Name: "kind", String: &kind},
		{Name: "number", U32: &number},
		{Name: "hex32", PrintType: hex, U32: test.Ptr[uint32](0xfeedf00d)},
		{Name: "big", U64: test.Ptr[uint64](9876543210)},
		{Name: "hex64", PrintType: hex, U64: test.Ptr[uint64](0xfedcba9876543210)},
		{Name: "s32", S32: test.Ptr[int32](-32)},
		{Name: "s64", S64: test.Ptr[int64](-6400000000)},
		{Name: "padded", U64: test.Ptr[uint64](88)},
		{Name: "grouped", U32: test.Ptr[uint32](77)},
		{Name: "kind", String: test.Ptr("again")},
	}
}

func adapterQP(port, qpn uint32, typ rdmanl.QPType) rdmanl.QP {
	qp := rdmanl.QP{
		Port: port, QPN: qpn, Type: uint8(typ), State: uint8(rdmanl.QPStateRTS),
		SQPSN: qpn ^ 0x330000, KernName: adaptertest.Module,
	}
	if port == 0 {
		qp.State = uint8(rdmanl.QPStateReset)
	}
	if qpn > 1 {
		qp.Driver = adapterDriver("qp", qpn)
	}
	connected := typ == rdmanl.QPTypeRC || typ == rdmanl.QPTypeUC
	if connected {
		qp.RemoteQPN, qp.RQPSN = test.Ptr(qpn^0x110000), test.Ptr(qpn^0x220000)
	}
	if connected || typ == rdmanl.QPTypeXRCInitiator {
		qp.PathMigState = test.Ptr(uint8(rdmanl.MigStateArmed))
	}
	if typ == rdmanl.QPTypeDriver {
		qp.Subtype = "DCI"
	}
	return qp
}

// adapterQPs returns a new adapter's QPs, in the kernel's order.
func adapterQPs(details bool) []rdmanl.QP {
	umr := adapterQP(1, adapterUMR, rdmanl.QPTypeDriver)
	umr.Subtype = "REG_UMR"
	return slices.DeleteFunc([]rdmanl.QP{
		adapterQP(1, adapterRC, rdmanl.QPTypeRC), adapterQP(1, adapterSecondRC, rdmanl.QPTypeRC),
		adapterQP(2, adapterUC, rdmanl.QPTypeUC), adapterQP(2, adapterUD, rdmanl.QPTypeUD),
		adapterQP(1, adapterXRC, rdmanl.QPTypeXRCInitiator), adapterQP(0, adapterPortless, rdmanl.QPTypeRC),
		umr, adapterQP(2, adapterDCI, rdmanl.QPTypeDriver),
		adapterQP(1, 0, rdmanl.QPTypeSMI), adapterQP(1, 1, rdmanl.QPTypeGSI),
		adapterQP(2, 0, rdmanl.QPTypeSMI), adapterQP(2, 1, rdmanl.QPTypeGSI),
	}, func(qp rdmanl.QP) bool { return qp.Subtype != "" && !details })
}

// adapterOnPort filters as a list's PortIndex does.
func adapterOnPort(qps []rdmanl.QP, port uint32) []rdmanl.QP {
	return slices.DeleteFunc(slices.Clone(qps), func(qp rdmanl.QP) bool { return port != 0 && qp.Port != port })
}

func adapterRows(t *testing.T, dev *adaptertest.Device) resourceRows {
	return resourceRows{t, &rdmatest.Device{Name: dev.Name, Index: dev.Index}}
}

// adapterAgreeDriver checks that `rdma -dd` prints an object's driver attributes.
// It stops at the first padding, and only its text form has all 64 bits.
func adapterAgreeDriver(t *testing.T, kind string, all []rdmanl.Driver) {
	t.Helper()
	var want string
	for _, d := range all[:slices.IndexFunc(all, func(d rdmanl.Driver) bool { return d.Name == "padded" })] {
		format := " drv_%s %v"
		if d.PrintType != nil {
			format = " drv_%s %#x"
		}
		value := row{}
		optional(value, d.Name, d.String)
		optional(value, d.Name, d.S32)
		optional(value, d.Name, d.U32)
		optional(value, d.Name, d.S64)
		optional(value, d.Name, d.U64)
		want += fmt.Sprintf(format, d.Name, value[d.Name])
	}
	if printed := strings.Join(strings.Fields(string(run(t, "rdma", "-dd", "res", "show", kind))), " "); !strings.Contains(printed, want) {
		t.Errorf("rdma prints %q, which lacks %q", printed, want)
	}
}

func TestAdapterQPs(t *testing.T) {
	dev := adaptertest.New(t)
	list, get := (*rdmanl.Conn).QPs, (*rdmanl.Conn).QP
	for _, req := range []rdmanl.QPReq{{}, {DriverDetails: true}, {PortIndex: 1}, {PortIndex: 2, DriverDetails: true}} {
		req.DevIndex = dev.Index
		test.Equal(t, fmt.Sprintf("the QPs of %+v", req), fetch(t, list, req), adapterOnPort(adapterQPs(req.DriverDetails), req.PortIndex))
	}
	refused(t, list, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 3}, os.ErrNotExist, "has ports 1 to 2")

	for _, qp := range adapterQPs(true) {
		if qp.Port != 0 {
			test.Equal(t, "one QP", fetch(t, get, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: qp.Port, LQPN: qp.QPN}), qp)
		}
	}
	for _, qpn := range []uint32{adapterUC, adapterPortless} {
		refused(t, get, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1, LQPN: qpn}, os.ErrNotExist, "on another port, or on none yet")
	}

	ours := adapterQPs(true)
	slices.SortStableFunc(ours, func(a, b rdmanl.QP) int { return cmp.Compare(a.Port, b.Port) }) // as rdma does
	toRow := func(qp rdmanl.QP) row {
		keys := adapterRows(t, dev).qp(qp)
		if qp.Subtype != "" {
			keys["subtype"] = qp.Subtype
		}
		return keys
	}
	var driverKeys []string
	for _, d := range ours[0].Driver {
		driverKeys = append(driverKeys, "drv_"+d.Name)
	}
	agree(t, ours, toRow, rdmaRows(t, "-d", "res", "show", "qp"), driverKeys...)
	adapterAgreeDriver(t, "qp", ours[0].Driver)
}

func TestAdapterObjects(t *testing.T) {
	dev := adaptertest.New(t)
	type C = *rdmanl.Conn
	const owner = adaptertest.Module
	rows, d := adapterRows(t, dev), dev.Index
	qps := uint64(len(adapterQPs(true)))

	pds := verifyKind(t, rows.dev, "pd", rows.pd, C.PDs, C.PDsSeq, C.PD, rdmanl.PDReq{DevIndex: d},
		func(v rdmanl.PD) rdmanl.PDReq { return rdmanl.PDReq{DevIndex: d, PDN: v.ID} })
	test.Equal(t, "the PDs", pds, []rdmanl.PD{
		{ID: 0, Users: 2, LocalDMALKey: test.Ptr[uint32](0x10ca1d3a), KernName: owner},
		{ID: 1, Users: 2 + qps, LocalDMALKey: test.Ptr[uint32](0x10ca1d3a), UnsafeGlobalRKey: test.Ptr[uint32](0xbad0c0de), KernName: owner},
	})

	cqs := verifyKind(t, rows.dev, "cq", rows.cq, C.CQs, C.CQsSeq, C.CQ, rdmanl.CQReq{DevIndex: d},
		func(v rdmanl.CQ) rdmanl.CQReq { return rdmanl.CQReq{DevIndex: d, CQN: v.ID} })
	test.Equal(t, "the CQs", cqs, []rdmanl.CQ{
		{ID: 0, CQE: 700, PollCtx: test.Ptr(uint8(rdmanl.PollContextDirect)), KernName: owner, Driver: adapterDriver("cq", 0)},
		{ID: 1, CQE: 701, Users: 1 + 2*qps, Dim: true, PollCtx: test.Ptr(uint8(rdmanl.PollContextWorkqueue)), KernName: owner, Driver: adapterDriver("cq", 1)},
	})
	adapterAgreeDriver(t, "cq", cqs[1].Driver)

	mrs := verifyKind(t, rows.dev, "mr", rows.mr, C.MRs, C.MRsSeq, C.MR, rdmanl.MRReq{DevIndex: d},
		func(v rdmanl.MR) rdmanl.MRReq { return rdmanl.MRReq{DevIndex: d, MRN: v.ID} })
	test.Equal(t, "the MRs", mrs, []rdmanl.MR{
		{ID: 0, Length: 0x123456000, LKey: test.Ptr[uint32](0xa1000000), RKey: test.Ptr[uint32](0xb2000000), KernName: owner, Driver: adapterDriver("mr", 0)},
		{ID: 1, Length: 0x123456001, LKey: test.Ptr[uint32](0xa1000001), RKey: test.Ptr[uint32](0xb2000001), KernName: owner, Driver: adapterDriver("mr", 1)},
	})
	adapterAgreeDriver(t, "mr", mrs[1].Driver)

	srqs := verifyKind(t, rows.dev, "srq", rows.srq, C.SRQs, C.SRQsSeq, C.SRQ, rdmanl.SRQReq{DevIndex: d},
		func(v rdmanl.SRQ) rdmanl.SRQReq { return rdmanl.SRQReq{DevIndex: d, SRQN: v.ID} })
	second := rdmanl.Driver{Name: "second", U32: test.Ptr[uint32](2)}
	test.Equal(t, "the SRQs", srqs, []rdmanl.SRQ{
		{ID: 0, Type: uint8(rdmanl.SRQTypeBasic), KernName: owner, Driver: append(adapterDriver("srq", 0), second)},
		{
			ID: 1, Type: uint8(rdmanl.SRQTypeTagMatching), PDN: 1, CQN: test.Ptr[uint32](1), KernName: owner,
			QPs:    []rdmanl.QPRange{{Min: adapterRC, Max: adapterSecondRC}, {Min: adapterUD, Max: adapterUD}},
			Driver: append(adapterDriver("srq", 1), second),
		},
	})

	withoutPrivilege(t, func() {
		pds[1].LocalDMALKey, pds[1].UnsafeGlobalRKey, mrs[1].LKey, mrs[1].RKey = nil, nil, nil, nil
		test.Equal(t, "a PD without privilege", fetch(t, C.PD, rdmanl.PDReq{DevIndex: d, PDN: 1}), pds[1])
		test.Equal(t, "an MR without privilege", fetch(t, C.MR, rdmanl.MRReq{DevIndex: d, MRN: 1}), mrs[1])
	})
}

func TestAdapterResources(t *testing.T) {
	dev := adaptertest.New(t)
	for _, details := range []bool{false, true} {
		want := []rdmanl.ResourceCount{
			{Name: "pd", Curr: 2, Max: 100001}, {Name: "cq", Curr: 2, Max: 100002},
			{Name: "qp", Curr: uint64(len(adapterQPs(details))), Max: 100003}, {Name: "cm_id"},
			{Name: "mr", Curr: 2, Max: 100004}, {Name: "ctx"}, {Name: "srq", Curr: 2, Max: 100005},
		}
		if !guest.KernelAtLeast(7, 3) {
			for i := range want {
				want[i].Max = 0
			}
		}
		got := fetch(t, (*rdmanl.Conn).Resources, rdmanl.ResourcesReq{DevIndex: dev.Index, DriverDetails: details})
		// Later kernels add kinds at the end.
		test.Equal(t, "the counts", got[:min(len(got), len(want))], want)
	}
}

func TestAdapterCMIDs(t *testing.T) {
	dev := rdmatest.New(t)
	const port = 4321
	adaptertest.AddCMIDs(t, netip.AddrPortFrom(dev.Addr, port))
	ids := fetch(t, (*rdmanl.Conn).CMIDs, rdmanl.CMIDReq{DevIndex: dev.Index})
	listener := rdmanl.CMID{
		Port: 1, PortSpace: uint32(rdmanl.PortSpaceTCP), State: uint8(rdmanl.CMStateListen),
		Src: netip.AddrPortFrom(dev.Addr, port), Dst: netip.AddrPortFrom(netip.IPv4Unspecified(), 0),
		KernName: adaptertest.Module, Driver: adapterDriver("cm_id", 1),
	}
	native := listener
	native.ID, native.State = 1, uint8(rdmanl.CMStateAddrBound)
	native.Src, native.Dst = netip.AddrPortFrom(dev.Addr, port+1), netip.AddrPort{}
	test.Equal(t, "the CM IDs", ids, []rdmanl.CMID{listener, native})
	for _, id := range ids {
		test.Equal(t, "one CM ID", fetch(t, (*rdmanl.Conn).CMID, rdmanl.CMIDReq{DevIndex: dev.Index, PortIndex: 1, CMIDN: id.ID}), id)
	}
	// rdma leaves out the ID with a native InfiniBand address.
	agree(t, ids[:1], resourceRows{t, dev}.cmID, rdmaRows(t, "res", "show", "cm_id"))
	adapterAgreeDriver(t, "cm_id", ids[0].Driver)
}

func adapterRaw(kind string, port, number uint32) []byte {
	return fmt.Appendf([]byte{0x00, 0xff}, "%s %d/%d", kind, port, number)
}

// adapterVerifyRaw checks the raw forms of a kind of which the adapter has two.
func adapterVerifyRaw[Req any](
	t *testing.T, dev *adaptertest.Device, kind string,
	list func(*rdmanl.Conn, Req) ([][]byte, error), get func(*rdmanl.Conn, Req) ([]byte, error), req func(id uint32) Req,
) {
	t.Helper()
	want := [][]byte{adapterRaw(kind, 0, 0), adapterRaw(kind, 0, 1)}
	test.Equal(t, "the raw "+kind+"s", fetch(t, list, req(noSuchIndex)), want)
	for id, raw := range want {
		test.Equal(t, "one raw "+kind, fetch(t, get, req(uint32(id))), raw)
	}
	refused(t, get, req(noSuchIndex), os.ErrNotExist, "no such raw")
	withoutPrivilege(t, func() { refused(t, list, req(0), os.ErrPermission, "CAP_NET_ADMIN") })

	toRow := func(raw []byte) row { return row{"data": raw} }
	theirs := rdmaRows(t, "-r", "res", "show", kind, "dev", dev.Name, kind+"n", "1")
	agree(t, want[1:], toRow, theirs, "ifindex", "ifname")
}

func TestAdapterRaw(t *testing.T) {
	dev := adaptertest.New(t)
	type C = *rdmanl.Conn
	d := dev.Index
	adapterVerifyRaw(t, dev, "cq", C.RawCQs, C.RawCQ, func(id uint32) rdmanl.CQReq { return rdmanl.CQReq{DevIndex: d, CQN: id} })
	adapterVerifyRaw(t, dev, "mr", C.RawMRs, C.RawMR, func(id uint32) rdmanl.MRReq { return rdmanl.MRReq{DevIndex: d, MRN: id} })
	adapterVerifyRaw(t, dev, "srq", C.RawSRQs, C.RawSRQ, func(id uint32) rdmanl.SRQReq { return rdmanl.SRQReq{DevIndex: d, SRQN: id} })

	for _, req := range []rdmanl.QPReq{{}, {DriverDetails: true}, {PortIndex: 1}, {PortIndex: 2, DriverDetails: true}} {
		req.DevIndex = d
		var want [][]byte
		for _, qp := range adapterOnPort(adapterQPs(req.DriverDetails), req.PortIndex) {
			want = append(want, adapterRaw("qp", qp.Port, qp.QPN))
		}
		test.Equal(t, fmt.Sprintf("the raw QPs of %+v", req), fetch(t, C.RawQPs, req), want)
	}
	for _, qp := range adapterQPs(true) {
		if req := (rdmanl.QPReq{DevIndex: d, PortIndex: qp.Port, LQPN: qp.QPN}); qp.Port != 0 {
			test.Equal(t, "one raw QP", fetch(t, C.RawQP, req), adapterRaw("qp", qp.Port, qp.QPN))
		}
	}
	refused(t, C.RawQP, rdmanl.QPReq{DevIndex: d, PortIndex: 1, LQPN: adapterUC}, os.ErrNotExist, "on another port")
	refused(t, C.RawQP, rdmanl.QPReq{DevIndex: d, PortIndex: 1, LQPN: noSuchIndex}, os.ErrNotExist, "no such raw QP")
	refused(t, C.RawQPs, rdmanl.QPReq{DevIndex: d, PortIndex: 3}, os.ErrNotExist, "has ports 1 to 2")
}
