//go:build linux

package inventory_test

import (
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func readQPs(t *testing.T, h *inventory.Host) *inventory.QPReading {
	t.Helper()
	return test.Must(h.ReadQPs(t.Context()))(t)
}

// progressOf gives "PID:MOVING/QPS" for each owner, with ? for nil and + if it is incomplete.
func progressOf(before, after *inventory.QPReading) string {
	var words []string
	for _, p := range inventory.ProgressBetween(before, after) {
		moving := "?"
		if p.Moving != nil {
			moving = fmt.Sprint(*p.Moving)
		}
		words = append(words, fmt.Sprint(p.PID, ":", moving, "/", p.QPs, map[bool]string{true: "+"}[p.Incomplete]))
	}
	return strings.Join(words, " ")
}

func readingOf(qps ...inventory.QP) *inventory.QPReading {
	return &inventory.QPReading{Devices: []inventory.DeviceQPs{{QPs: qps}}}
}

func TestHandBuiltProgressOfOneQP(t *testing.T) {
	type change = func(before, after *inventory.QP)
	psn := test.Ptr[uint32]
	sends := func(_, b *inventory.QP) { b.SendPSN = psn(101) }
	receives := func(_, b *inventory.QP) { b.RecvPSN = psn(201) }
	unconfirmed := func(a, b *inventory.QP) { a.LivePSNs, b.LivePSNs = false, false }
	stepsBack := func(a, b *inventory.QP) { a.SendPSN, b.SendPSN = psn(3), psn(1<<24-3) }
	states := func(from, to rdmanl.QPState) change { return func(a, b *inventory.QP) { a.State, b.State = from, to } }
	const moved, still, unknown = "7:1/1", "7:0/1", "7:?/1"
	for name, tt := range map[string]struct {
		want    string
		changes []change
	}{
		"idle":                   {still, nil},
		"sends":                  {moved, []change{sends}},
		"receives":               {moved, []change{receives}},
		"receives in RTR":        {moved, []change{receives, states(rdmanl.QPStateRTR, rdmanl.QPStateRTR)}},
		"wraps":                  {moved, []change{func(a, _ *inventory.QP) { a.SendPSN = psn(1<<24 - 1) }}},
		"nearly laps":            {moved, []change{func(a, _ *inventory.QP) { a.SendPSN = psn(100_000) }}},
		"repeats packets":        {unknown, []change{stepsBack}},
		"repeats and receives":   {moved, []change{stepsBack, receives}},
		"unconfirmed and idle":   {unknown, []change{unconfirmed}},
		"unconfirmed and sends":  {moved, []change{unconfirmed, sends}},
		"had no numbers":         {unknown, []change{func(a, _ *inventory.QP) { a.SendPSN, a.RecvPSN = nil, nil }}},
		"connects":               {unknown, []change{sends, states(rdmanl.QPStateRTR, rdmanl.QPStateRTS)}},
		"fails":                  {still, []change{states(rdmanl.QPStateRTS, rdmanl.QPStateErr)}},
		"fails with new numbers": {unknown, []change{sends, states(rdmanl.QPStateRTS, rdmanl.QPStateErr)}},
		"fails again":            {unknown, []change{sends, states(rdmanl.QPStateErr, rdmanl.QPStateErr)}},
		"is new":                 {unknown, []change{func(a, _ *inventory.QP) { a.QPN++ }}},
		"was another's":          {unknown, []change{sends, func(a, _ *inventory.QP) { a.Owner.PID++ }}},
		"had another type":       {unknown, []change{sends, func(a, _ *inventory.QP) { a.Type = rdmanl.QPTypeUC }}},
		"had another peer":       {unknown, []change{sends, func(a, _ *inventory.QP) { a.RemoteQPN = psn(1) }}},
		"had another address":    {unknown, []change{sends, func(a, _ *inventory.QP) { a.PeerAddr = netip.MustParseAddrPort("192.0.2.2:1") }}},
		"showed no address":      {moved, []change{sends, func(a, _ *inventory.QP) { a.PeerAddr = netip.AddrPort{} }}},
		"manages the fabric":     {"", []change{func(a, b *inventory.QP) { a.Type, b.Type = rdmanl.QPTypeGSI, rdmanl.QPTypeGSI }}},
	} {
		before := inventory.QP{
			QPN: 17, Type: rdmanl.QPTypeRC, State: rdmanl.QPStateRTS, SendPSN: psn(100), RecvPSN: psn(200), LivePSNs: true,
			RemoteQPN: psn(18), PeerAddr: netip.MustParseAddrPort("192.0.2.1:1"), Owner: inventory.QPOwner{Kind: inventory.OwnerProcess, PID: 7},
		}
		after := before
		for _, change := range tt.changes {
			change(&before, &after)
		}
		test.Equal(t, name, progressOf(readingOf(before), readingOf(after)), tt.want)
		test.Equal(t, name+", from JSON", progressOf(readBack(t, readingOf(before)), readBack(t, readingOf(after))), tt.want)
		test.Equal(t, name+", with one reading", progressOf(nil, readingOf(after)) != still && progressOf(readingOf(before), nil) == "", true)
	}
}

func TestHandBuiltRepeatsAreNoProgress(t *testing.T) {
	for _, c := range []struct {
		want string
		live bool
		psns []uint32
	}{
		{"?m?rr.r??rm", true, []uint32{1<<24 - 50, 30, 1<<24 - 9, 10, 30, 30, 0, 31, 32, 20, 100_000}},
		{"?m????????m", false, []uint32{1<<24 - 50, 30, 1<<24 - 9, 10, 30, 30, 0, 31, 32, 20, 100_000}},
		{"??rr???mm", true, []uint32{3000, 0, 100, 200, 300, 400, 500, 600, 700}}, // It was reset.
		{"????", true, []uint32{9000, 8000, 7000, 6000}},                          // It wraps in each interval.
	} {
		var tracker inventory.ProgressTracker
		got := ""
		for _, psn := range c.psns {
			switch p := tracker.Add(readingOf(inventory.QP{Type: rdmanl.QPTypeRC, State: rdmanl.QPStateRTS, SendPSN: &psn, LivePSNs: c.live}))[0]; {
			case p.Moving == nil:
				got += "?"
			case *p.Moving > 0:
				got += "m"
			case p.Retrying > 0:
				got += "r"
			default:
				got += "."
			}
		}
		test.Equal(t, fmt.Sprint(c), got, c.want)
	}
}

func TestHandBuiltQPThatHasGoneMayHaveMoved(t *testing.T) {
	idle := inventory.QP{Type: rdmanl.QPTypeRC, State: rdmanl.QPStateRTS, SendPSN: new(uint32), LivePSNs: true}
	gone := idle
	gone.QPN++
	test.Equal(t, "moving", inventory.ProgressBetween(readingOf(idle, gone), readingOf(idle))[0].Moving, nil)
}

// numbersOf says which numbers a QP has.
func numbersOf(qp inventory.QP) string {
	return map[bool]string{true: "send"}[qp.SendPSN != nil] + map[bool]string{true: " recv"}[qp.RecvPSN != nil] + map[bool]string{true: " live"}[qp.LivePSNs]
}

func TestHandBuiltPSNsByType(t *testing.T) {
	for typ, want := range map[rdmanl.QPType]string{
		rdmanl.QPTypeRC: "send recv live", rdmanl.QPTypeUC: "send recv live", rdmanl.QPTypeXRCInitiator: "send live",
		rdmanl.QPTypeUD: "send", rdmanl.QPTypeDriver: "send", rdmanl.QPTypeXRCTarget: "", rdmanl.QPTypeRawPacket: "",
	} {
		h, _ := fakeHost(t, inventory.Config{}, rdmafake.GPUNode(1).Devices...)
		(&objects{qps: []rdmanl.QP{{QPN: 9, Type: uint8(typ)}}}).showTo(h)
		test.Equal(t, typ.String(), numbersOf(qpsOf(t, h)[0]), want)
	}
}

func TestFakePSNsByDriver(t *testing.T) {
	for _, tt := range []struct{ driver, protocol, want string }{
		{"mlx5_core", "ib", "send recv live"}, {"mlx4_core", "roce", "send recv live"}, {"hfi1", "opa", "send recv live"},
		{"bnxt_en", "roce", "send recv"}, {"erdma", "roce", "send recv"}, {"unheard_of", "roce", "send recv"},
		{"ice", "roce", ""}, {"erdma", "iw", ""},
	} {
		d := rdmafake.EFA(1).Devices[0]
		d.Name, d.NodeType, d.PCI.Driver, d.Protocol = "mlx5_0", 0, tt.driver, tt.protocol // The name says nothing.
		h, k := fakeHost(t, inventory.Config{}, d)
		k.Device(d.Name).AddOwner(inventory.Owner{PID: 7, QPs: 1})
		test.Equal(t, tt.driver+" "+tt.protocol, numbersOf(qpsOf(t, h)[0]), tt.want)
	}
}

func TestFakeDriverIsAskedOnlyIfThatLoadsNoModule(t *testing.T) {
	for name, tt := range map[string]struct {
		owner   inventory.Owner
		sysRoot string
		asked   bool
	}{
		"a process, without sysfs":  {inventory.Owner{PID: 7, QPs: 1}, t.TempDir(), true},
		"the kernel, with uverbs":   {inventory.Owner{Module: "nvme_rdma", QPs: 1}, "", true},
		"the kernel, without sysfs": {inventory.Owner{Module: "nvme_rdma", QPs: 1}, t.TempDir(), false},
	} {
		h, k := fakeHost(t, inventory.Config{SysRoot: tt.sysRoot}, rdmafake.GPUNode(1).Devices...)
		k.Device("mlx5_0").AddOwner(tt.owner)
		test.Equal(t, name+": live", qpsOf(t, h)[0].LivePSNs, tt.asked)
		intercept(k, failing(request{command: nldev.CmdGetChardev}, 0))
		test.Equal(t, name+": asked", readQPs(t, h).Devices[0].Err != nil, tt.asked)
	}
}

func TestFakeProgressBesideAFailingDevice(t *testing.T) {
	for name, tt := range map[string]struct {
		fault func(*inventory.Host, *rdmafake.Kernel)
		want  string
	}{
		"none":         {func(*inventory.Host, *rdmafake.Kernel) {}, "1:0/1 2:0/2 3:0/1"},
		"it hangs":     {func(_ *inventory.Host, k *rdmafake.Kernel) { k.Device("mlx5_1").Hang(rdmafake.QueryQP) }, "1:0/1 2:?/1+ 3:?/0+"},
		"it fails":     {func(_ *inventory.Host, k *rdmafake.Kernel) { k.Device("mlx5_1").Fail(syscall.EIO) }, "1:0/1 2:?/1+ 3:?/0+"},
		"it has gone":  {func(_ *inventory.Host, k *rdmafake.Kernel) { k.Device("mlx5_1").Remove() }, "1:0/1 2:0/1"},
		"no PDs":       {func(_ *inventory.Host, k *rdmafake.Kernel) { intercept(k, failing(listPDs, 1)) }, "1:?/1+ 2:?/2+ 3:?/1+"},
		"a short list": {func(h *inventory.Host, _ *rdmafake.Kernel) { listAs(h, "mlx5_1", "mlx5_2") }, "1:?/1+ 2:?/1+"},
	} {
		synctest.Test(t, func(t *testing.T) {
			h, k := fakeHost(t, inventory.Config{}, rdmafake.GPUNode(3).Devices...)
			for i, device := range []string{"mlx5_0", "mlx5_1"} {
				k.Device(device).AddOwner(inventory.Owner{PID: i + 1, PDs: 1, QPs: 1})
				k.Device(device).AddOwner(inventory.Owner{PID: i + 2, PDs: 1, QPs: 1})
			}
			before := readQPs(t, h)
			tt.fault(h, k)
			for range 2 { // The second time, the first read still hangs.
				after, err := h.ReadQPs(t.Context())
				test.Equal(t, name+": incomplete", after.Incomplete, err != nil)
				test.Equal(t, name, progressOf(before, after), tt.want)
			}
		})
	}
}

func TestFakeProgressWithoutProcfs(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{ProcRoot: t.TempDir() + "/absent"}, rdmafake.GPUNode(1).Devices...)
	k.Device("mlx5_0").AddOwner(inventory.Owner{PID: 7, QPs: 2})
	test.Equal(t, "progress", progressOf(readQPs(t, h), readQPs(t, h)), "7:0/2")
}
