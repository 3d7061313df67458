// Package adaptertest adds to rdmatest's cards what only this project's tests need: odd
// models, faults, objects, and the two-port adapter. cmd/rdmavm/adapter describes them.
// Its functions fail the test unless it runs under rdmavm -cards.
package adaptertest

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/adapter"
	"github.com/rdmanl/rdmanl/internal/rtnl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
)

const (
	// Module is the module's name, and so the KernName of its objects.
	Module = adapter.Module
	// Errno is what the driver returns for an injected [Fault].
	Errno = syscall.Errno(121) // EREMOTEIO
)

// A Device is a fake InfiniBand device. The fields keep the values that it was
// made with.
type Device struct {
	driver
	Name  string
	Index uint32
	// Netdev is the dummy netdev that it was added on. It belongs to an adapter's
	// port 1.
	Netdev      string
	NetdevIndex uint32
	NodeGUID    uint64
}

// A driver has the methods that a [Device] and a [Card] share.
type driver struct{ index uint32 }

// New returns a two-port adapter with its objects. The clean-up deletes the
// adapter and its netdev if they still exist, and fails the test if the kernel
// logged a warning. A test that moves the adapter to another namespace must
// delete it or move it back.
func New(tb testing.TB) *Device {
	tb.Helper()
	return newDevice(tb, "adapter")
}

// NewSwitch is like [New], for a switch: it has port 0 alone, and neither
// objects, counters nor knobs.
func NewSwitch(tb testing.TB) *Device {
	tb.Helper()
	return newDevice(tb, "adapter_switch")
}

var deviceCount atomic.Int32

// requireModule ends the test unless the module is loaded, and makes it fail if
// the kernel logs a warning.
func requireModule(tb testing.TB) {
	tb.Helper()
	if !adapter.Loaded() {
		tb.Fatal("the test adapter is not loaded: run under rdmavm -cards")
	}
	adapter.FailOnWarning(tb)
}

func newDevice(tb testing.TB, linkType string) *Device {
	tb.Helper()
	requireModule(tb)
	rdma := guest.OpenConn(tb)
	route := test.Must(rtnl.Open(0))(tb)
	tb.Cleanup(func() { test.Check(tb, route.Close()) })

	n := deviceCount.Add(1)
	d := &Device{Name: fmt.Sprint("fake", n), Netdev: fmt.Sprint("fakenet", n)}
	d.NetdevIndex = test.Must(route.AddDummy(d.Netdev, 0))(tb)
	d.NodeGUID = 0x1122334400000000 + uint64(d.NetdevIndex)
	tb.Cleanup(func() { test.Check(tb, ignore(route.Delete(d.NetdevIndex), syscall.ENODEV)) })

	test.Check(tb, rdma.NewLink(rdmanl.NewLinkReq{DevName: d.Name, LinkType: linkType, NdevName: d.Netdev}))
	d.Index = test.Must(rdma.DeviceByName(d.Name))(tb).Index
	d.index = d.Index
	tb.Cleanup(func() { test.Check(tb, ignore(rdma.DelLink(rdmanl.DelLinkReq{DevIndex: d.Index}), os.ErrNotExist)) })
	return d
}

// A Fault is a way for the driver to misbehave. It applies to one subject: a
// port, a counter or a QP.
type Fault string

// The faults. Each comment says what the subject is, and what happens to it.
const (
	FailQueryPort  Fault = "fail_query_port"  // a port; its state cannot be read
	FailGetStats   Fault = "fail_get_stats"   // a port; its counters cannot be read
	BlockGetStats  Fault = "block_get_stats"  // a port; reading its counters blocks
	FailModifyStat Fault = "fail_modify_stat" // an optional counter's index; it cannot be switched
	FailNewCounter Fault = "fail_new_counter" // a port; it can have no further QP counter
	FailQueryQP    Fault = "fail_query_qp"    // a QP's number; its state cannot be read

	// The subject of these two is a port of a [Card]. Reading one of the files
	// in its counters folder gives EINVAL. One query serves each group of files,
	// so a driver cannot refuse a single file.
	RefuseErrorCounters   Fault = "refuse_error_counters"   // the 12 error counters and port_xmit_wait
	RefuseTrafficCounters Fault = "refuse_traffic_counters" // the 8 counters of data and packets
)

// DeviceCounters takes the place of a port in [FailGetStats] and [BlockGetStats],
// and means the counters that a [Card] keeps for the whole device.
const DeviceCounters = 256

// Inject starts a fault, which lasts until end is called or the test ends. A
// device has one subject for each fault at a time.
func (d driver) Inject(tb testing.TB, fault Fault, subject uint32) (end func()) {
	tb.Helper()
	setKnob(tb, string(fault), d.index, subject)
	end = sync.OnceFunc(func() { test.Check(tb, ignore(adapter.Set(string(fault), d.index, 0), syscall.ENODEV)) })
	tb.Cleanup(end)
	return end
}

// HoldRTNL takes the kernel's rtnl lock, until release is called or the test ends.
func HoldRTNL(tb testing.TB) (release func()) {
	tb.Helper()
	requireModule(tb)
	setKnob(tb, "hold_rtnl", 1)
	release = sync.OnceFunc(func() { setKnob(tb, "hold_rtnl", 0) })
	tb.Cleanup(release)
	return release
}

// Blocked returns how many threads are blocked in the driver by [BlockGetStats],
// on all devices together. A port's second reader is not counted, because it
// waits for the first in the RDMA core.
func Blocked(tb testing.TB) int {
	tb.Helper()
	return test.Must(strconv.Atoi(test.Must(adapter.Get("blocked"))(tb)))(tb)
}

// QPs describes Count QPs, numbered First, First+Stride and so on. Numbers from
// 0x100 to 0x201 are the adapter's own.
type QPs struct {
	First, Count, Stride uint32
	// Type is RC if zero. QPTypeDriver makes QPs that only DriverDetails lists.
	Type rdmanl.QPType
	// Port is one of the device's ports, or 0 for none.
	Port uint32
	// User makes the calling thread their owner, and lets auto mode bind them.
	User bool
	// PID, if above 1, is like User, with that process as the owner. If
	// [Card.AddProcess] has given it a PD and a CQ, the QPs use those and go with them.
	PID int
}

// AddQPs makes QPs, which last until DeleteQPs or until the device is deleted.
func (d driver) AddQPs(tb testing.TB, q QPs) {
	tb.Helper()
	if q.Type == 0 {
		q.Type = rdmanl.QPTypeRC
	}
	user := q.PID
	if q.User && q.PID == 0 {
		user = 1
	}
	setKnob(tb, "add_qps", d.index, q.First, q.Count, q.Stride, uint8(q.Type), q.Port, user)
}

// DeleteQPs destroys the QPs with q's numbers.
func (d driver) DeleteQPs(tb testing.TB, q QPs) {
	tb.Helper()
	setKnob(tb, "del_qps", d.index, q.First, q.Count, q.Stride)
}

// AddCMIDs makes two kernel-owned CM IDs on the rxe device that has the IPv4
// address: a listener, and on the next port one whose peer has a native
// InfiniBand address. They last as long as that device, and all its CM IDs gain
// driver attributes.
func AddCMIDs(tb testing.TB, addr netip.AddrPort) {
	tb.Helper()
	setKnob(tb, "add_cm_ids", addr)
}

// setKnob writes values to one of the module's parameters, or ends the test.
func setKnob(tb testing.TB, knob string, values ...any) {
	tb.Helper()
	test.Check(tb, adapter.Set(knob, values...))
}

// askKnob is like setKnob, and returns the module's answer.
func askKnob(tb testing.TB, knob string, values ...any) string {
	tb.Helper()
	return test.Must(adapter.Ask(knob, values...))(tb)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
