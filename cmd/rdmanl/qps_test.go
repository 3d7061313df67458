package main

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
)

// The QPs in this file are built by hand.

// namelessUID is a user whom no machine knows.
const namelessUID = 1_999_999_999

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

func TestQPsTable(t *testing.T) {
	test.Equal(t, "table", qpsTable([]inventory.QP{
		{DeviceName: "a", Port: 1, QPN: 1, Type: rdmanl.QPTypeGSI, State: rdmanl.QPStateRTS, Owner: inventory.QPOwner{Kind: inventory.OwnerKernel, Module: "ib_core"}},
		{
			DeviceName: "a", Port: 1, QPN: 17, Type: rdmanl.QPTypeRC, State: rdmanl.QPStateErr,
			RemoteQPN: test.Ptr[uint32](18), PeerAddr: netip.MustParseAddrPort("[2001:db8::1]:7174"),
			Owner: inventory.QPOwner{Kind: inventory.OwnerProcess, PID: 42, Command: "\x1b", UID: test.Ptr[uint32](namelessUID), JobID: "77"},
		},
		{DeviceName: "b", QPN: 2, Type: rdmanl.QPTypeUD, Owner: inventory.QPOwner{Kind: inventory.OwnerProcess, PID: 7, Command: "x", PodUID: "uid"}},
	}), []string{
		`DEVICE  PORT  QPN  TYPE  STATE  PID  COMMAND    PEER                PEER QPN  USER        JOB  POD`,
		`a          1    1  GSI   RTS      -  [ib_core]  -                          -  -           -    -`,
		`a          1   17  RC    ERR     42  \x1b       [2001:db8::1]:7174        18  1999999999  77   -`,
		`b          -    2  UD    RESET    7  x          -                          -  -           -    uid`,
	})
}

func TestPIDSaysWhatItCannotRuleOut(t *testing.T) {
	var stdout, stderr strings.Builder
	in := invocation{stdout: &stdout, stderr: &stderr}
	test.Check(t, test.ErrOf(in.parse(strings.Fields("qps -json -pid 42 -state err"))))
	test.Check(t, in.printQPs(func(yield func(inventory.QP, error) bool) {
		for _, state := range []rdmanl.QPState{rdmanl.QPStateRTS, rdmanl.QPStateErr} {
			for _, owner := range []inventory.QPOwner{
				{Kind: inventory.OwnerUnknown}, {Kind: inventory.OwnerKernel},
				{Kind: inventory.OwnerProcess, PID: 41}, {Kind: inventory.OwnerProcess, PID: 42},
			} {
				if !yield(inventory.QP{DeviceName: "a", Type: rdmanl.QPTypeRC, State: state, Owner: owner}, nil) {
					return
				}
			}
		}
	}))
	test.Equal(t, "QPs", stdout.String(), `{"device_index":0,"device_name":"a","qpn":0,"type":"RC","state":"ERR","owner":{"kind":"process","pid":42}}`+"\n")
	test.Contains(t, stderr.String(), "owner is not known, 1 in all")
}

func TestQPsOutlastAFailingDevice(t *testing.T) {
	type entry struct {
		qp  inventory.QP
		err error
	}
	sound := entry{qp: inventory.QP{DeviceIndex: 1, DeviceName: "a", QPN: 5}}
	for name, tt := range map[string]struct {
		first         entry
		status, lines int
	}{
		"a device that hangs":    {entry{inventory.QP{DeviceIndex: 2, DeviceName: "b"}, os.ErrDeadlineExceeded}, exitFailure, 2},
		"a device that has gone": {entry{inventory.QP{DeviceIndex: 2, DeviceName: "b"}, os.ErrNotExist}, exitOK, 2},
		"a namesake that hangs":  {entry{inventory.QP{DeviceIndex: 3, DeviceName: "a"}, os.ErrDeadlineExceeded}, exitOK, 2},
		"a short list":           {entry{err: rdmanl.ErrIncomplete}, exitFailure, 2},
		"no list":                {entry{err: context.Canceled}, exitFailure, 0},
	} {
		var stdout, stderr strings.Builder
		in := invocation{stdout: &stdout, stderr: &stderr, chosen: []inventory.Device{{Index: 1}, {Index: 2}}}
		in.config.AllNamespaces = true
		status := in.exitStatus(in.printQPs(func(yield func(inventory.QP, error) bool) {
			_ = yield(tt.first.qp, tt.first.err) && yield(sound.qp, nil)
		}))
		test.Equal(t, name+": status and lines", fmt.Sprint(status, strings.Count(stdout.String(), "\n")), fmt.Sprint(tt.status, tt.lines))
		test.Equal(t, name+": the error is shown", strings.Contains(stderr.String(), tt.first.err.Error()), tt.first.qp.DeviceIndex != 3)
	}
}
