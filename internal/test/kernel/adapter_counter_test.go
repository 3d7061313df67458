//go:build integration && adapter && linux

package kernel

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

// The indices of the optional counters.
const (
	adapterOptA = 2 + iota
	adapterOptB
	adapterOptC
)

func adapterStatus(enabled ...uint32) (all []rdmanl.CounterStatus) {
	for i, name := range []string{"rx_requests", "tx_requests", "opt_a", "opt_b", "opt_c"} {
		s := rdmanl.CounterStatus{Name: name, Index: uint32(i), Optional: i >= adapterOptA}
		s.Enabled = !s.Optional || slices.Contains(enabled, s.Index)
		all = append(all, s)
	}
	return all
}

// adapterValues returns the fixed counters and the enabled optional ones.
func adapterValues(base uint64, enabled ...uint32) (all []rdmanl.Counter) {
	for _, s := range adapterStatus(enabled...) {
		if s.Enabled {
			all = append(all, rdmanl.Counter{Name: s.Name, Value: base + uint64(s.Index)})
		}
	}
	return all
}

func adapterPortValues(port uint32, enabled ...uint32) []rdmanl.Counter {
	return adapterValues(10_000_000_000*uint64(port), enabled...)
}

func adapterCounter(port, id uint32, mode rdmanl.CounterMode, qps ...uint32) rdmanl.QPCounter {
	return rdmanl.QPCounter{Port: port, ID: id, Mode: mode, QPs: qps, Counters: adapterValues(1000 * uint64(id+1))}
}

func adapterWithValues(keys row, counters []rdmanl.Counter) row {
	for _, c := range counters {
		keys[c.Name] = c.Value
	}
	return keys
}

// adapterWantEnabled checks both views of a port's optional counters.
func adapterWantEnabled(t *testing.T, dev *adaptertest.Device, port uint32, enabled ...uint32) {
	t.Helper()
	req := rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: port}
	test.Equal(t, "the status", fetch(t, (*rdmanl.Conn).CounterStatus, rdmanl.CounterStatusReq(req)), adapterStatus(enabled...))
	test.Equal(t, "the counters", fetch(t, (*rdmanl.Conn).Counters, req), adapterPortValues(port, enabled...))
}

func adapterEnable(dev *adaptertest.Device, port uint32, indices ...uint32) rdmanl.EnableCountersReq {
	return rdmanl.EnableCountersReq{DevIndex: dev.Index, PortIndex: port, Indices: indices}
}

func TestAdapterOptionalCounters(t *testing.T) {
	dev, enable := adaptertest.New(t), (*rdmanl.Conn).EnableCounters
	adapterWantEnabled(t, dev, 2)
	do(t, enable, adapterEnable(dev, 2, adapterOptC, adapterOptA, adapterOptC))
	adapterWantEnabled(t, dev, 2, adapterOptA, adapterOptC)
	adapterWantEnabled(t, dev, 1)

	link := dev.Name + "/2"
	toRow := func(values []rdmanl.Counter) row {
		return adapterWithValues(row{"ifname": dev.Name, "port": 2}, values)
	}
	agree(t, [][]rdmanl.Counter{adapterPortValues(2, adapterOptA, adapterOptC)}, toRow, rdmaRows(t, "stat", "show", "link", link))
	test.Equal(t, "what rdma finds enabled", fmt.Sprint(rdmaRows(t, "stat", "mode", "link", link)[0]["optional-counters"]), "[opt_a opt_c]")

	for _, index := range []uint32{0, adapterOptC + 1} {
		refused(t, enable, adapterEnable(dev, 2, adapterOptB, index), os.ErrInvalid, fmt.Sprintf("index %d is not an optional", index))
	}
	refused(t, enable, adapterEnable(dev, 3, adapterOptB), os.ErrNotExist, "has ports 1 to 2")
	withoutPrivilege(t, func() { refused(t, enable, adapterEnable(dev, 2), os.ErrPermission, "CAP_NET_ADMIN") })
	adapterWantEnabled(t, dev, 2, adapterOptA, adapterOptC)

	do(t, enable, adapterEnable(dev, 2, adapterOptB))
	adapterWantEnabled(t, dev, 2, adapterOptB)
	do(t, enable, adapterEnable(dev, 2))
	adapterWantEnabled(t, dev, 2)
}

// adapterBindings makes the calls about one device's QP counters.
type adapterBindings struct {
	t   *testing.T
	dev *adaptertest.Device
}

func (b adapterBindings) toNew(port, qpn uint32) rdmanl.BindQPReq {
	return rdmanl.BindQPReq{DevIndex: b.dev.Index, PortIndex: port, LQPN: qpn}
}

func (b adapterBindings) to(port, qpn, id uint32) rdmanl.BindQPReq {
	return rdmanl.BindQPReq{DevIndex: b.dev.Index, PortIndex: port, LQPN: qpn, CounterID: &id}
}

func (b adapterBindings) from(port, qpn, id uint32) rdmanl.UnbindQPReq {
	return rdmanl.UnbindQPReq{DevIndex: b.dev.Index, PortIndex: port, LQPN: qpn, CounterID: id}
}

func (b adapterBindings) bind(req rdmanl.BindQPReq, id uint32) {
	b.t.Helper()
	test.Equal(b.t, "the counter's ID", fetch(b.t, (*rdmanl.Conn).BindQP, req), id)
}

func (b adapterBindings) wantMode(port uint32, want rdmanl.CounterConfig) {
	b.t.Helper()
	test.Equal(b.t, "the mode", fetch(b.t, (*rdmanl.Conn).CounterMode, rdmanl.CounterModeReq{DevIndex: b.dev.Index, PortIndex: port}), want)
}

// want checks the list, and each counter by its ID.
func (b adapterBindings) want(all ...rdmanl.QPCounter) {
	b.t.Helper()
	test.Equal(b.t, "the QP counters", fetch(b.t, (*rdmanl.Conn).QPCounters, rdmanl.QPCounterReq{DevIndex: b.dev.Index}), all)
	for _, c := range all {
		req := rdmanl.QPCounterReq{DevIndex: b.dev.Index, PortIndex: c.Port, CounterID: c.ID}
		test.Equal(b.t, "one QP counter", fetch(b.t, (*rdmanl.Conn).QPCounter, req), c)
	}
}

func (b adapterBindings) agree(all ...rdmanl.QPCounter) {
	b.t.Helper()
	toRow := func(c rdmanl.QPCounter) row {
		keys := row{"ifindex": b.dev.Index, "ifname": b.dev.Name, "port": c.Port, "cntn": c.ID, "lqpn": c.QPs}
		optional(keys, "qp-type", (*rdmanl.QPType)(c.QPType))
		if c.PID != 0 {
			adapterRows(b.t, b.dev).owned(c.PID, "", keys)
		}
		return adapterWithValues(keys, c.Counters)
	}
	agree(b.t, all, toRow, rdmaRows(b.t, "stat", "qp", "show"))
}

func TestAdapterManualCounters(t *testing.T) {
	dev := adaptertest.New(t)
	b, unbind := adapterBindings{t, dev}, (*rdmanl.Conn).UnbindQP
	const manual = rdmanl.CounterModeManual
	b.want()
	b.bind(b.toNew(1, adapterRC), 0)
	b.bind(b.to(1, adapterUMR, 0), 0)
	b.bind(b.toNew(2, adapterUD), 1)
	b.bind(b.toNew(2, adapterPortless), 2)
	all := []rdmanl.QPCounter{
		adapterCounter(1, 0, manual, adapterRC, adapterUMR), adapterCounter(2, 1, manual, adapterUD), adapterCounter(2, 2, manual, adapterPortless),
	}
	b.want(all...)
	b.agree(all...)
	b.wantMode(1, rdmanl.CounterConfig{Mode: manual})
	for port, want := range map[uint32][]rdmanl.QPCounter{1: all[:1], 2: all[1:]} {
		req := rdmanl.QPCounterReq{DevIndex: dev.Index, PortIndex: port, DriverDetails: true}
		test.Equal(t, "the QP counters of a port", fetch(t, (*rdmanl.Conn).QPCounters, req), want)
	}

	sums := adapterPortValues(1)
	for i := range sums {
		sums[i].Value += all[0].Counters[i].Value
	}
	test.Equal(t, "the port's counters", fetch(t, (*rdmanl.Conn).Counters, rdmanl.CountersReq{DevIndex: dev.Index, PortIndex: 1}), sums)

	do(t, unbind, b.from(1, adapterRC, 0))
	do(t, unbind, b.from(2, adapterUD, 1))
	do(t, unbind, b.from(2, adapterPortless, 2))
	b.want(adapterCounter(1, 0, manual, adapterUMR))
	b.wantMode(2, rdmanl.CounterConfig{})
}

// Each port has a QP 0 and a QP 1, which the kernel files under other numbers.
func TestAdapterSpecialQPCounters(t *testing.T) {
	b := adapterBindings{t, adaptertest.New(t)}
	const manual = rdmanl.CounterModeManual
	b.bind(b.toNew(1, 0), 0)
	b.bind(b.toNew(2, 1), 1)
	b.want(adapterCounter(1, 0, manual, 0), adapterCounter(2, 1, manual, 1))
	refused(t, (*rdmanl.Conn).UnbindQP, b.from(1, 1, 1), os.ErrNotExist, "not bound to counter 1")
	refused(t, (*rdmanl.Conn).BindQP, b.to(2, 1, 1), os.ErrExist, "already bound to counter 1")
	b.bind(b.to(1, 1, 0), 0)
	b.bind(b.to(2, 0, 1), 1)
	b.want(adapterCounter(1, 0, manual, 0, 1), adapterCounter(2, 1, manual, 0, 1))
	for port := uint32(1); port <= 2; port++ {
		for qpn := range uint32(2) {
			do(t, (*rdmanl.Conn).UnbindQP, b.from(port, qpn, port-1))
		}
	}
	b.want()
}

func TestAdapterBindErrors(t *testing.T) {
	dev := adaptertest.New(t)
	b, bind, unbind := adapterBindings{t, dev}, (*rdmanl.Conn).BindQP, (*rdmanl.Conn).UnbindQP
	const user = 0x400
	dev.AddQPs(t, adaptertest.QPs{First: user, Count: 1, Port: 1, User: true})
	b.bind(b.toNew(1, adapterRC), 0)
	b.bind(b.toNew(1, adapterXRC), 1)

	refused(t, bind, b.toNew(1, noSuchIndex), os.ErrNotExist, "no such QP")
	refused(t, bind, b.toNew(3, adapterSecondRC), os.ErrNotExist, "has ports 1 to 2")
	refused(t, bind, b.toNew(2, adapterSecondRC), os.ErrNotExist, "on another port")
	refused(t, bind, b.to(1, adapterSecondRC, noSuchIndex), os.ErrNotExist, "no such QP counter")
	refused(t, bind, b.to(1, adapterPortless, 0), syscall.EINVAL, "cannot share counter 0")
	refused(t, bind, b.to(2, adapterUC, 0), syscall.EINVAL, "cannot share counter 0")
	refused(t, bind, b.to(1, user, 0), syscall.EINVAL, "cannot share counter 0")
	refused(t, bind, b.to(1, adapterRC, 1), os.ErrExist, "already bound to counter 0")
	refused(t, bind, b.toNew(1, adapterXRC), os.ErrExist, "already bound to counter 1")

	refused(t, unbind, b.from(1, noSuchIndex, 0), os.ErrNotExist, "no such QP")
	refused(t, unbind, b.from(2, adapterRC, 0), os.ErrNotExist, "on another port")
	refused(t, unbind, b.from(1, adapterRC, noSuchIndex), os.ErrNotExist, "no such QP counter")
	refused(t, unbind, b.from(1, adapterRC, 1), os.ErrNotExist, "not bound to counter 1")
	refused(t, unbind, b.from(1, adapterSecondRC, 0), os.ErrNotExist, "not bound to counter 0")

	get := (*rdmanl.Conn).QPCounter
	refused(t, get, rdmanl.QPCounterReq{DevIndex: dev.Index, PortIndex: 2}, os.ErrNotExist, "on another port")
	refused(t, get, rdmanl.QPCounterReq{DevIndex: dev.Index, PortIndex: 1, CounterID: noSuchIndex}, os.ErrNotExist, "no such QP counter")
	auto := rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1, Mask: rdmanl.CounterMaskPID}
	refused(t, (*rdmanl.Conn).SetAutoCounterMode, auto, syscall.EBUSY, "a QP is bound")
	withoutPrivilege(t, func() {
		refused(t, bind, b.toNew(1, adapterSecondRC), os.ErrPermission, "CAP_NET_ADMIN")
		refused(t, unbind, b.from(1, adapterRC, 0), os.ErrPermission, "CAP_NET_ADMIN")
	})
	dev.Inject(t, adaptertest.FailNewCounter, 1)
	refused(t, bind, b.toNew(1, adapterSecondRC), syscall.ENOMEM, "could not make another counter")

	const manual = rdmanl.CounterModeManual
	b.want(adapterCounter(1, 0, manual, adapterRC), adapterCounter(1, 1, manual, adapterXRC))
}

func TestAdapterAutoCounters(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	dev, thread := adaptertest.New(t), uint32(syscall.Gettid())
	b, set := adapterBindings{t, dev}, (*rdmanl.Conn).SetAutoCounterMode
	const auto, both = rdmanl.CounterModeAuto, rdmanl.CounterMaskQPType | rdmanl.CounterMaskPID

	do(t, set, rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1, Mask: both})
	second := rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 2, Mask: rdmanl.CounterMaskPID, Opcounters: true}
	if !guest.KernelAtLeast(7, 3) {
		refused(t, set, second, errors.ErrUnsupported, "cannot bind optional counters")
		second.Opcounters = false
	}
	do(t, set, second)
	b.wantMode(1, rdmanl.CounterConfig{Mode: auto, Mask: both})
	b.wantMode(2, rdmanl.CounterConfig{Mode: auto, Mask: second.Mask, Opcounters: second.Opcounters})

	dev.AddQPs(t, adaptertest.QPs{First: 0x400, Count: 2, Stride: 1, Port: 1, User: true})
	dev.AddQPs(t, adaptertest.QPs{First: 0x410, Count: 1, Port: 1, User: true, Type: rdmanl.QPTypeUD})
	dev.AddQPs(t, adaptertest.QPs{First: 0x420, Count: 1, Port: 2, User: true})
	dev.AddQPs(t, adaptertest.QPs{First: 0x421, Count: 1, Port: 2, User: true, Type: rdmanl.QPTypeUD})
	all := []rdmanl.QPCounter{adapterCounter(1, 0, auto, 0x400, 0x401), adapterCounter(1, 1, auto, 0x410), adapterCounter(2, 2, auto, 0x420, 0x421)}
	all[0].QPType, all[1].QPType = test.Ptr(uint8(rdmanl.QPTypeRC)), test.Ptr(uint8(rdmanl.QPTypeUD))
	for i := range all {
		all[i].PID = thread
	}
	if second.Opcounters {
		all[2].Counters = adapterValues(3000, adapterOptA, adapterOptB, adapterOptC)
	}
	b.want(all...)
	b.agree(all...)

	qp := adapterQP(1, 0x400, rdmanl.QPTypeRC)
	qp.State, qp.PDN, qp.PID, qp.KernName = uint8(rdmanl.QPStateInit), test.Ptr[uint32](1), thread, ""
	test.Equal(t, "a user's QP", fetch(t, (*rdmanl.Conn).QP, rdmanl.QPReq{DevIndex: dev.Index, PortIndex: 1, LQPN: qp.QPN}), qp)

	refused(t, (*rdmanl.Conn).BindQP, b.toNew(1, adapterRC), syscall.EINVAL, "binds QPs automatically")
	refused(t, (*rdmanl.Conn).UnbindQP, b.from(1, 0x410, 1), syscall.EINVAL, "binds QPs automatically")
	refused(t, set, rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1, Mask: rdmanl.CounterMaskPID}, syscall.EBUSY, "a QP is bound")

	// Off keeps the counters, and lets their QPs be unbound by hand.
	do(t, set, rdmanl.SetAutoCounterModeReq{DevIndex: dev.Index, PortIndex: 1})
	b.wantMode(1, rdmanl.CounterConfig{Mode: rdmanl.CounterModeManual})
	dev.AddQPs(t, adaptertest.QPs{First: 0x402, Count: 1, Port: 1, User: true})
	do(t, (*rdmanl.Conn).UnbindQP, b.from(1, 0x410, 1))
	b.want(all[0], all[2])
}

func TestAdapterMRCounters(t *testing.T) {
	dev := adaptertest.New(t)
	want := []rdmanl.MRCounters{{ID: 0}, {ID: 1, Counters: []rdmanl.Counter{{Name: "page_faults", Value: 5000000001}, {Name: "page_invalidations", Value: 52}}}}
	test.Equal(t, "the MR counters", fetch(t, (*rdmanl.Conn).MRCounters, rdmanl.MRCounterReq{DevIndex: dev.Index, DriverDetails: true}), want)
	for _, mr := range want {
		test.Equal(t, "one MR's counters", fetch(t, (*rdmanl.Conn).MRCounter, rdmanl.MRCounterReq{DevIndex: dev.Index, MRN: mr.ID}), mr)
	}
	refused(t, (*rdmanl.Conn).MRCounter, rdmanl.MRCounterReq{DevIndex: dev.Index, MRN: noSuchIndex}, os.ErrNotExist, "no such MR")
	toRow := func(mr rdmanl.MRCounters) row {
		return adapterWithValues(row{"ifindex": dev.Index, "ifname": dev.Name, "mrn": mr.ID}, mr.Counters)
	}
	agree(t, want, toRow, rdmaRows(t, "stat", "show", "mr"))
}
