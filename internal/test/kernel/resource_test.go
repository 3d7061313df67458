//go:build integration && linux

package kernel

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/conntest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
	"github.com/rdmanl/rdmanl/verbs"
)

// start runs a host tool until the test ends.
func start(t *testing.T, name string, args ...string) *os.Process {
	t.Helper()
	cmd := exec.Command(name, args...)
	test.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended.
		_ = cmd.Wait()         // It was killed.
	})
	return cmd.Process
}

// freeze stops a process with all its objects as they are.
func freeze(t *testing.T, p *os.Process) {
	t.Helper()
	test.Check(t, p.Signal(syscall.SIGSTOP))
	var status syscall.WaitStatus
	_, err := syscall.Wait4(p.Pid, &status, syscall.WUNTRACED, nil)
	test.Check(t, err)
	if !status.Stopped() {
		t.Fatalf("process %d ended with status %#x", p.Pid, status)
	}
}

func count(t *testing.T, c *rdmanl.Conn, dev *rdmatest.Device, kind string) uint64 {
	t.Helper()
	counts, err := c.Resources(rdmanl.ResourcesReq{DevIndex: dev.Index})
	test.Check(t, err)
	return counts[slices.IndexFunc(counts, func(c rdmanl.ResourceCount) bool { return c.Name == kind })].Curr
}

// connectRping leaves a frozen rping connection on dev, and returns the
// server's address.
func connectRping(t *testing.T, dev *rdmatest.Device, addr netip.Addr) netip.AddrPort {
	t.Helper()
	c, server := guest.OpenConn(t), netip.AddrPortFrom(addr, 7174)
	inState := func(state rdmanl.CMState) (n int) {
		for id, err := range c.CMIDsSeq(rdmanl.CMIDReq{DevIndex: dev.Index}) {
			test.Check(t, err)
			if rdmanl.CMState(id.State) == state && (id.Src == server || id.Dst == server) {
				n++
			}
		}
		return n
	}
	mrs := count(t, c, dev, "mr")
	serving := start(t, "rping", "-s", "-a", addr.String(), "-p", "7174")
	test.Eventually(t, "rping to listen", func() bool { return inState(rdmanl.CMStateListen) == 1 })
	calling := start(t, "rping", "-c", "-I", addr.String(), "-a", addr.String(), "-p", "7174")
	test.Eventually(t, "rping to connect", func() bool {
		return inState(rdmanl.CMStateConnect) == 2 && count(t, c, dev, "mr") == mrs+7 && sending(t, c, dev)
	})
	freeze(t, calling)
	freeze(t, serving)
	return server
}

// sending reports whether every connected CM ID's QP is ready to send.
func sending(t *testing.T, c *rdmanl.Conn, dev *rdmatest.Device) bool {
	for id, err := range c.CMIDsSeq(rdmanl.CMIDReq{DevIndex: dev.Index}) {
		test.Check(t, err)
		if rdmanl.CMState(id.State) != rdmanl.CMStateConnect {
			continue
		}
		if id.QPN == nil {
			return false
		}
		qp, err := c.QP(rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1, LQPN: *id.QPN})
		if err != nil || rdmanl.QPState(qp.State) != rdmanl.QPStateRTS {
			return false
		}
	}
	return true
}

// resourceRows builds what rdma prints for the objects of one device.
type resourceRows struct {
	t   *testing.T
	dev *rdmatest.Device
}

// owned adds the keys that every kind of resource has.
func (r resourceRows) owned(pid uint32, kernName string, keys row) row {
	keys["ifindex"], keys["ifname"], keys["comm"] = r.dev.Index, r.dev.Name, kernName
	if pid != 0 {
		comm, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		test.Check(r.t, err)
		keys["pid"], keys["comm"] = pid, strings.TrimSpace(string(comm))
	}
	return keys
}

func hexadecimal(v *uint32) *string {
	if v == nil {
		return nil
	}
	return test.Ptr(strconv.FormatUint(uint64(*v), 16))
}

func (r resourceRows) qp(v rdmanl.QP) row {
	keys := row{"lqpn": v.QPN, "type": rdmanl.QPType(v.Type), "state": rdmanl.QPState(v.State), "sq-psn": v.SQPSN}
	if v.Port != 0 {
		keys["port"] = v.Port
	}
	optional(keys, "rqpn", v.RemoteQPN)
	optional(keys, "rq-psn", v.RQPSN)
	optional(keys, "path-mig-state", (*rdmanl.MigState)(v.PathMigState))
	optional(keys, "pdn", v.PDN)
	return r.owned(v.PID, v.KernName, keys)
}

func (r resourceRows) cmID(v rdmanl.CMID) row {
	keys := row{"port": v.Port, "cm-idn": v.ID, "state": rdmanl.CMState(v.State), "ps": rdmanl.PortSpace(v.PortSpace)}
	for key, addr := range map[string]netip.AddrPort{"src-addr": v.Src, "dst-addr": v.Dst} {
		if addr.IsValid() {
			keys[key] = fmt.Sprintf("%v:%d", addr.Addr(), addr.Port())
		}
	}
	optional(keys, "lqpn", v.QPN)
	optional(keys, "qp-type", (*rdmanl.QPType)(v.QPType))
	return r.owned(v.PID, v.KernName, keys)
}

func (r resourceRows) cq(v rdmanl.CQ) row {
	keys := row{"cqn": v.ID, "cqe": v.CQE, "users": v.Users, "adaptive-moderation": v.Dim}
	if v.PollCtx != nil {
		// rdma's names are those of an older numbering, so compare the number.
		keys["poll-ctx"] = []string{"DIRECT", "SOFTIRQ", "WORKQUEUE", "UNBOUND_WORKQUEUE"}[*v.PollCtx]
	}
	optional(keys, "ctxn", v.CtxN)
	return r.owned(v.PID, v.KernName, keys)
}

func (r resourceRows) mr(v rdmanl.MR) row {
	keys := row{"mrn": v.ID, "mrlen": v.Length}
	optional(keys, "rkey", hexadecimal(v.RKey))
	optional(keys, "lkey", hexadecimal(v.LKey))
	optional(keys, "pdn", v.PDN)
	return r.owned(v.PID, v.KernName, keys)
}

func (r resourceRows) pd(v rdmanl.PD) row {
	keys := row{"pdn": v.ID, "users": v.Users}
	optional(keys, "local_dma_lkey", hexadecimal(v.LocalDMALKey))
	optional(keys, "unsafe_global_rkey", hexadecimal(v.UnsafeGlobalRKey))
	optional(keys, "ctxn", v.CtxN)
	return r.owned(v.PID, v.KernName, keys)
}

func (r resourceRows) context(v rdmanl.Context) row {
	return r.owned(v.PID, v.KernName, row{"ctxn": v.ID})
}

func (r resourceRows) srq(v rdmanl.SRQ) row {
	var ranges []string
	for _, qps := range v.QPs {
		text := fmt.Sprint(qps.Min)
		if qps.Max != qps.Min {
			text += fmt.Sprint("-", qps.Max)
		}
		ranges = append(ranges, text)
	}
	keys := row{"srqn": v.ID, "type": rdmanl.SRQType(v.Type), "pdn": v.PDN}
	if ranges != nil {
		keys["lqpn"] = ranges
	}
	optional(keys, "cqn", v.CQN)
	return r.owned(v.PID, v.KernName, keys)
}

// verifyKind checks a list against rdma, its iterator and its single gets.
func verifyKind[Req, T any](
	t *testing.T, dev *rdmatest.Device, noun string, toRow func(T) row,
	list func(*rdmanl.Conn, Req) ([]T, error),
	seq func(*rdmanl.Conn, Req) iter.Seq2[T, error],
	get func(*rdmanl.Conn, Req) (T, error),
	all Req, one func(T) Req,
) []T {
	t.Helper()
	listed := fetch(t, list, all)
	theirs := slices.DeleteFunc(rdmaRows(t, "res", "show", noun), func(r row) bool { return r["ifname"] != dev.Name })

	iterated, err := attempt(t, seq, all)
	test.Check(t, err)
	agree(t, iterated.([]T), toRow, theirs)
	inKernelOrder := listed
	if last := len(listed) - 1; noun == "qp" && !guest.KernelAtLeast(5, 11) {
		inKernelOrder = slices.Concat(listed[last:], listed[:last]) // The kernel sends QP 1 first.
	}
	test.Equal(t, noun+" iterator", iterated.([]T), inKernelOrder)
	for _, v := range listed {
		if qp, ok := any(v).(rdmanl.QP); ok && qp.QPN == 1 && !guest.KernelAtLeast(5, 11) {
			tooOld(t, get, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1, LQPN: 1})
			continue
		}
		test.Equal(t, "one "+noun, fetch(t, get, one(v)), v)
	}
	return listed
}

// verifyResources checks every kind that rping makes, and returns the CM IDs and QPs.
func verifyResources(t *testing.T, dev *rdmatest.Device) ([]rdmanl.CMID, []rdmanl.QP) {
	type C = *rdmanl.Conn
	rows, d := resourceRows{t, dev}, dev.Index
	qps := verifyKind(t, dev, "qp", rows.qp, C.QPs, C.QPsSeq, C.QP, rdmanl.QPReq{DevIndex: d, LQPN: noSuchIndex, DriverDetails: true},
		func(v rdmanl.QP) rdmanl.QPReq { return rdmanl.QPReq{DevIndex: d, PortIndex: v.Port, LQPN: v.QPN} })
	ids := verifyKind(t, dev, "cm_id", rows.cmID, C.CMIDs, C.CMIDsSeq, C.CMID, rdmanl.CMIDReq{DevIndex: d, PortIndex: 1},
		func(v rdmanl.CMID) rdmanl.CMIDReq { return rdmanl.CMIDReq{DevIndex: d, PortIndex: v.Port, CMIDN: v.ID} })
	cqs := verifyKind(t, dev, "cq", rows.cq, C.CQs, C.CQsSeq, C.CQ, rdmanl.CQReq{DevIndex: d, DriverDetails: true},
		func(v rdmanl.CQ) rdmanl.CQReq { return rdmanl.CQReq{DevIndex: d, CQN: v.ID} })
	mrs := verifyKind(t, dev, "mr", rows.mr, C.MRs, C.MRsSeq, C.MR, rdmanl.MRReq{DevIndex: d},
		func(v rdmanl.MR) rdmanl.MRReq { return rdmanl.MRReq{DevIndex: d, MRN: v.ID} })
	pds := verifyKind(t, dev, "pd", rows.pd, C.PDs, C.PDsSeq, C.PD, rdmanl.PDReq{DevIndex: d},
		func(v rdmanl.PD) rdmanl.PDReq { return rdmanl.PDReq{DevIndex: d, PDN: v.ID} })
	lengths := map[string]int{"qp": len(qps), "cm_id": len(ids), "cq": len(cqs), "mr": len(mrs), "pd": len(pds)}
	if guest.KernelAtLeast(5, 13) {
		lengths["ctx"] = len(verifyKind(t, dev, "ctx", rows.context, C.Contexts, C.ContextsSeq, C.Context, rdmanl.ContextReq{DevIndex: d},
			func(v rdmanl.Context) rdmanl.ContextReq { return rdmanl.ContextReq{DevIndex: d, CtxN: v.ID} }))
	} else {
		tooOld(t, C.ContextsSeq, rdmanl.ContextReq{DevIndex: d})
	}

	counts := fetch(t, C.Resources, rdmanl.ResourcesReq{DevIndex: d, DriverDetails: true})
	summary := row{"ifindex": d, "ifname": dev.Name}
	for _, c := range counts {
		summary[c.Name] = c.Curr
		if n, ok := lengths[c.Name]; ok {
			test.Equal(t, "the count of "+c.Name, c.Curr, uint64(n))
		}
	}
	agree(t, []row{summary}, func(r row) row { return r }, rdmaRows(t, "res", "show", dev.Name))
	return ids, qps
}

// gsiPort returns the port that the kernel reports for rxe's QP 1.
func gsiPort() uint32 {
	if guest.KernelAtLeast(5, 11) {
		return 1
	}
	return 0
}

func TestResources(t *testing.T) {
	dev := rdmatest.New(t)
	c := guest.OpenConn(t)
	// With no peer, the server waits for ever with its QP in INIT.
	pingpong := start(t, "ibv_rc_pingpong", "-d", dev.Name, "-g", strconv.Itoa(dev.GIDIndex), "-s", "8192")
	test.Eventually(t, "ibv_rc_pingpong's QP", func() bool {
		qps, err := c.QPs(rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1})
		test.Check(t, err)
		return slices.ContainsFunc(qps, func(qp rdmanl.QP) bool { return qp.QPN != 1 })
	})
	server := connectRping(t, dev, dev.Addr)
	test.Eventually(t, "the last packet", func() bool {
		before := run(t, "rdma", "res", "show", "qp")
		return slices.Equal(before, run(t, "rdma", "res", "show", "qp"))
	})

	ids, qps := verifyResources(t, dev)
	test.Equal(t, "the listener's address", ids[0].Src, server)
	test.Equal(t, "ibv_rc_pingpong's PID", qps[0].PID, uint32(pingpong.Pid))
	gsi := qps[len(qps)-1]
	test.Equal(t, "the last QP", gsi, rdmanl.QP{
		Port: gsiPort(), QPN: 1, Type: uint8(rdmanl.QPTypeGSI), State: uint8(rdmanl.QPStateRTS), SQPSN: gsi.SQPSN, KernName: "ib_core",
	})

	var want []rdmanl.MRCounters
	for _, mr := range fetch(t, (*rdmanl.Conn).MRs, rdmanl.MRReq{DevIndex: dev.Index}) {
		want = append(want, rdmanl.MRCounters{ID: mr.ID})
	}
	test.Equal(t, "MR counters", fetch(t, (*rdmanl.Conn).MRCounters, rdmanl.MRCounterReq{DevIndex: dev.Index, DriverDetails: true}), want)
	test.Equal(t, "one MR's counters", fetch(t, (*rdmanl.Conn).MRCounter, rdmanl.MRCounterReq{DevIndex: dev.Index, MRN: want[1].ID}), want[1])
}

func TestResourceLimits(t *testing.T) {
	dev := rdmatest.New(t)
	attr, err := dev.Open(t).QueryDevice()
	test.Check(t, err)
	for _, c := range fetch(t, (*rdmanl.Conn).Resources, rdmanl.ResourcesReq{DevIndex: dev.Index}) {
		want := map[string]int{"qp": attr.MaxQP, "cq": attr.MaxCQ, "mr": attr.MaxMR, "pd": attr.MaxPD, "srq": attr.MaxSRQ}[c.Name]
		if !guest.KernelAtLeast(7, 3) {
			want = 0
		}
		test.Equal(t, "the limit of "+c.Name, c.Max, uint64(want))
	}
}

func TestIPv6Endpoints(t *testing.T) {
	dev := rdmatest.New(t)
	addr := netip.MustParseAddr("2001:db8::7")
	test.Check(t, routes(t).AddAddr(dev.NetdevIndex, addr))
	context := dev.Open(t)
	test.Eventually(t, "the address's GID", func() bool {
		gids, err := context.GIDs()
		test.Check(t, err)
		return slices.ContainsFunc(gids, func(g verbs.GID) bool { return g.Addr == addr })
	})
	start(t, "rping", "-s", "-a", addr.String(), "-p", "7175")
	c, req := guest.OpenConn(t), rdmanl.CMIDReq{DevIndex: dev.Index}
	test.Eventually(t, "rping to listen", func() bool {
		ids, err := c.CMIDs(req)
		return err == nil && len(ids) == 1 && rdmanl.CMState(ids[0].State) == rdmanl.CMStateListen
	})
	ids := fetch(t, (*rdmanl.Conn).CMIDs, req)
	test.Equal(t, "Src", ids[0].Src, netip.AddrPortFrom(addr, 7175))
}

func TestQPWithoutPort(t *testing.T) {
	dev := rdmatest.New(t)
	qpn := dev.Hold(t, rdmatest.QPs, 1).IDs[0]
	all := fetch(t, (*rdmanl.Conn).QPs, rdmanl.QPReq{DevIndex: dev.Index})
	test.Equal(t, "port and number", [2]uint32{all[0].Port, all[0].QPN}, [2]uint32{0, qpn})
	var want []rdmanl.QP
	if gsiPort() == 1 {
		want = all[1:]
	}
	test.Equal(t, "the QPs of port 1", fetch(t, (*rdmanl.Conn).QPs, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1}), want)
	refused(t, (*rdmanl.Conn).QP, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1, LQPN: qpn}, os.ErrNotExist, "or on none yet")
}

// shareSRQ makes an SRQ, and n QPs of which two in every three use it. It
// returns the ranges that the kernel should report.
func shareSRQ(t *testing.T, pd *verbs.PD, cq *verbs.CQ, n int) (want []rdmanl.QPRange) {
	t.Helper()
	srq, err := pd.CreateSRQ(verbs.SRQAttr{MaxRecv: 1})
	test.Check(t, err)
	for i := range n {
		config := verbs.QPConfig{SendCQ: cq, RecvCQ: cq, MaxSend: 1, MaxRecv: 1}
		if i%3 != 2 {
			config.SRQ = srq
		}
		qp, err := pd.CreateQP(config)
		test.Check(t, err)
		switch i % 3 {
		case 0:
			want = append(want, rdmanl.QPRange{Min: qp.QPN(), Max: qp.QPN()})
		case 1:
			want[len(want)-1].Max = qp.QPN()
		}
	}
	return want
}

func newPDAndCQ(t *testing.T, dev *rdmatest.Device) (*verbs.PD, *verbs.CQ) {
	t.Helper()
	context := dev.Open(t)
	pd, pdErr := context.AllocPD()
	cq, cqErr := context.CreateCQ(1)
	test.Check(t, cmp.Or(pdErr, cqErr))
	return pd, cq
}

func TestSRQs(t *testing.T) {
	type C = *rdmanl.Conn
	dev := rdmatest.New(t)
	dev.Hold(t, rdmatest.SRQs, 1)
	pd, cq := newPDAndCQ(t, dev)
	want := shareSRQ(t, pd, cq, 7)
	if !guest.KernelAtLeast(5, 13) {
		tooOld(t, C.SRQsSeq, rdmanl.SRQReq{DevIndex: dev.Index})
		return
	}
	srqs := verifyKind(t, dev, "srq", resourceRows{t, dev}.srq, C.SRQs, C.SRQsSeq, C.SRQ, rdmanl.SRQReq{DevIndex: dev.Index},
		func(v rdmanl.SRQ) rdmanl.SRQReq { return rdmanl.SRQReq{DevIndex: dev.Index, SRQN: v.ID} })
	test.Equal(t, "the QPs of the unused SRQ", srqs[0].QPs, nil)
	test.Equal(t, "the QPs of the shared SRQ", srqs[1].QPs, want)
}

func TestOversizedSRQs(t *testing.T) {
	dev := rdmatest.New(t)
	pd, cq := newPDAndCQ(t, dev)
	req := rdmanl.SRQReq{DevIndex: dev.Index}

	// Too large for a single reply, and for a new socket's first message.
	want := shareSRQ(t, pd, cq, 660)
	if !guest.KernelAtLeast(5, 13) {
		tooOld(t, (*rdmanl.Conn).SRQ, req)
		return
	}
	test.Equal(t, "one SRQ's QPs", fetch(t, (*rdmanl.Conn).SRQ, req).QPs, want)

	// Too large for any message: the kernel's dump would never end.
	shareSRQ(t, pd, cq, 5000)
	found, err := attempt(t, (*rdmanl.Conn).SRQs, req)
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "too large for any netlink message")
	test.Equal(t, "the errno", conntest.Describe(t, err).Errno, syscall.EMSGSIZE)
	if srqs := found.([]rdmanl.SRQ); len(srqs) != 1 || !slices.Equal(srqs[0].QPs, want) {
		t.Errorf("found %d SRQs, want the first alone", len(srqs))
	}

	c := guest.OpenConn(t)
	_, err = c.SRQ(rdmanl.SRQReq{DevIndex: dev.Index, SRQN: 1})
	conntest.WantError(t, err, rdmanl.ErrIncomplete, "too large for any netlink message")
	all, err := c.CQs(rdmanl.CQReq{DevIndex: dev.Index})
	test.Check(t, err)
	test.Equal(t, "CQs, on the same Conn", len(all), 2)
}

// TestLongLists records lists of several messages, with and without gaps in the
// IDs between them.
func TestLongLists(t *testing.T) {
	dev := rdmatest.New(t)
	held := dev.Hold(t, rdmatest.QPs, 120)
	verify := func(what string, want []uint32) {
		t.Helper()
		var got []uint32
		for _, qp := range fetch(t, (*rdmanl.Conn).QPs, rdmanl.QPReq{DevIndex: dev.Index}) {
			got = append(got, qp.QPN)
		}
		test.Equal(t, what, got, append(want, 1))
	}
	verify("consecutive QPs", slices.Clone(held.IDs))

	var left []uint32
	for i, qpn := range held.IDs {
		if i%2 == 0 {
			left = append(left, qpn)
		} else {
			test.Check(t, held.Release(i))
		}
	}
	verify("every other QP", left)
}
