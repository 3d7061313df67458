//go:build unix

package main

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestQPStateSpellings(t *testing.T) {
	for text, want := range map[string]rdmanl.QPState{
		"ERR": rdmanl.QPStateErr, "err": rdmanl.QPStateErr, "Error": rdmanl.QPStateErr, "IBV_QPS_ERR": rdmanl.QPStateErr,
		"reset": rdmanl.QPStateReset, "init": rdmanl.QPStateInit, "rtr": rdmanl.QPStateRTR, "ib_qps_rts": rdmanl.QPStateRTS,
		"sqd": rdmanl.QPStateSQD, "SQE": rdmanl.QPStateSQE,
	} {
		var o options
		test.Check(t, test.ErrOf(o.parse([]string{"-state", text, "qps"})))
		test.Equal(t, text, o.qpFilter.state, &want)
	}
}

// The QPs are built by hand, because those of rdmafake are all RC and have no peer.
func TestQPsTable(t *testing.T) {
	test.Equal(t, "table", qpsTable([]inventory.QP{
		{DeviceName: "a", Port: 1, QPN: 1, Type: rdmanl.QPTypeGSI, State: rdmanl.QPStateRTS, Owner: inventory.QPOwner{Kind: inventory.OwnerKernel, Module: "ib_core"}},
		{
			DeviceName: "a", Port: 1, QPN: 17, Type: rdmanl.QPTypeRC, State: rdmanl.QPStateErr,
			RemoteQPN: test.Ptr[uint32](18), SendPSN: test.Ptr[uint32](100), RecvPSN: new(uint32), PeerAddr: netip.MustParseAddrPort("[2001:db8::1]:7174"),
			Owner: inventory.QPOwner{Kind: inventory.OwnerProcess, PID: 42, Command: "\x1b", UID: test.Ptr[uint32](namelessUID), JobID: "77"},
		},
		{DeviceName: "b", QPN: 2, Type: rdmanl.QPTypeUD, Owner: inventory.QPOwner{Kind: inventory.OwnerProcess, PID: 7, Command: "x", PodUID: "uid"}},
	}), []string{
		`DEVICE  PORT  QPN  TYPE  STATE  PID  COMMAND    PEER                PEER QPN  SQ PSN  RQ PSN  USER        JOB  POD`,
		`a          1    1  GSI   RTS      -  [ib_core]  -                          -       -       -  -           -    -`,
		`a          1   17  RC    ERR     42  \x1b       [2001:db8::1]:7174        18     100       0  1999999999  77   -`,
		`b          -    2  UD    RESET    7  x          -                          -       -       -  -           -    uid`,
	})
}

func TestPIDSaysWhatItCannotRuleOut(t *testing.T) {
	onFake(t, withDevices(inventory.Device{Name: "a"}), func(t *testing.T, h fakeHost) {
		for _, owner := range []inventory.Owner{{Kind: inventory.OwnerUnknown}, {Module: "ib_core"}, {PID: 41}, {PID: 42}} {
			owner.QPStates = states{rdmanl.QPStateRTS: 1, rdmanl.QPStateErr: 1}
			h.Device("a").AddOwner(owner)
		}
		matches(t, h.run("qps -json -pid 42 -state err").exits(exitOK, "owner is not known, 1 in all").stdout,
			`^{"device_index":0,"device_name":"a","port":1,"qpn":\d+,"type":"RC","state":"ERR","sq_psn":0,"rq_psn":0,"owner":{"kind":"process","pid":42}}\n$`)
	})
}

func TestQPsOutlastAFailingDevice(t *testing.T) {
	pod := &inventory.NetNS{Inode: 7}
	snapshot := &inventory.Snapshot{Exclusive: true, Devices: []inventory.Device{
		{Name: "b"}, {Name: "a", NetNS: pod}, {Name: "a", PCI: &inventory.PCI{Address: "0000:3b:00.0"}},
	}}
	const rowOfB, rowOfA = `b .* 40 .*\n`, `a .* 42 .*\n`
	for name, tt := range map[string]struct {
		fault    func(b, namesake *rdmafake.Device)
		status   int
		messages []string
		rows     string
	}{
		"a device that hangs":   {func(b, _ *rdmafake.Device) { b.Hang(rdmafake.QueryQP) }, exitFailure, []string{"inventory: b: "}, rowOfA},
		"a namesake that hangs": {func(_, namesake *rdmafake.Device) { namesake.Hang(rdmafake.QueryQP) }, exitOK, nil, rowOfB + rowOfA},
		"a device that has gone": {func(b, _ *rdmafake.Device) {
			b.Hang(rdmafake.QueryQP)
			time.AfterFunc(time.Second, b.Remove)
		}, exitOK, []string{"inventory: b: "}, rowOfA},
	} {
		t.Run(name, func(t *testing.T) {
			onFake(t, snapshot, func(t *testing.T, h fakeHost) {
				b, namesake := h.Device("b"), h.NetNS(pod).Device("a")
				for i, d := range []*rdmafake.Device{b, namesake, h.Device("a")} {
					d.AddOwner(inventory.Owner{PID: 40 + i, QPs: 1})
				}
				tt.fault(b, namesake)
				out := h.run("qps -netns all b 3b:00.0").exits(tt.status, tt.messages...).stdout
				matches(t, out, `^DEVICE .*\n`+tt.rows+`$`)
			})
		})
	}
}

func TestQPsWhenTheListOfDevicesFails(t *testing.T) {
	onFake(t, withDevices(inventory.Device{Name: "a"}), func(t *testing.T, h fakeHost) {
		h.Device("a").AddOwner(inventory.Owner{PID: 42, QPs: 1})
		// A list of devices takes two passes. An ErrIncomplete in place of the second stands
		// for devices that come and go too fast.
		passes := 0
		hook.Intercept(h.Kernel, func(r hook.Request) error {
			if r.Command == nldev.CmdGet && r.Dump {
				if passes++; passes%2 == 0 {
					return rdmanl.ErrIncomplete
				}
			}
			return nil
		})
		matches(t, h.run("qps").exits(exitFailure, "list devices").stdout, `^DEVICE .*\na .* 42 .*\n$`)

		ctx, interrupt := context.WithCancel(t.Context())
		hook.Intercept(h.Kernel, func(r hook.Request) error {
			if r.Command == nldev.CmdResQPGet {
				interrupt()
			}
			return nil
		})
		h.runUntil(ctx, "qps").exits(exitFailure, context.Canceled.Error()).prints()
	})
}
