//go:build unix

package main

import (
	"encoding/json"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// namelessUID is a user whom no machine knows.
const namelessUID = 1_999_999_999

type states = map[rdmanl.QPState]int

func TestOwnersTable(t *testing.T) {
	onFake(t, withDevices(inventory.Device{Name: "a"}, inventory.Device{Name: "b"}), func(t *testing.T, h fakeHost) {
		h.Device("a").AddOwner(inventory.Owner{Module: "ib_core", QPs: 1})
		h.Device("a").AddOwner(inventory.Owner{Kind: inventory.OwnerUnknown, PDs: 1})
		h.Device("b").AddOwner(inventory.Owner{
			PID: 42, Command: "\x1b[2J", QPStates: states{rdmanl.QPStateReset: 2, rdmanl.QPStateRTS: 28},
			MRs: 2, RegisteredBytes: 1 << 20, ContainerID: strings.Repeat("0123456789abcdef", 4),
		})
		h.run("owners").exits(exitOK).prints(
			`DEVICE  PID  COMMAND    QPS  MRS  REGISTERED  CQS  PDS  CTXS  QP STATES       CONTAINER`,
			`b        42  \x1b[2J     30    2       1 MiB    0    0     0  RTS:28 RESET:2  0123456789ab`,
			`a         -  [ib_core]    1    0         0 B    0    0     0  RTS:1           -`,
			`a         -  (unknown)    0    0         0 B    0    1     0  -               -`,
		)
		var report ownersReport
		test.Check(t, json.Unmarshal([]byte(h.run("owners -json b").exits(exitOK).stdout), &report))
		test.Equal(t, "registered bytes", report.Devices[0].Owners[0].RegisteredBytes, 1<<20)
	})
}

func TestOwnersListenersAndLimits(t *testing.T) {
	onFake(t, withDevices(inventory.Device{Name: "a"}), func(_ *testing.T, h fakeHost) {
		var many []netip.AddrPort
		for port := range uint16(6) {
			many = append(many, netip.AddrPortFrom(netip.IPv6Unspecified(), 1+port))
		}
		h.Device("a").AddOwner(inventory.Owner{PID: 7, Command: "store", CMIDs: 9, Listening: many, LockedMemoryUnlimited: true})
		h.Device("a").AddOwner(inventory.Owner{PID: 8, Command: "train", Contexts: 2, LockedMemoryLimit: test.Ptr[uint64](64 << 10)})
		h.Device("a").AddOwner(inventory.Owner{Module: "nvmet_rdma", Listening: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:4420")}})
		h.run("owners").exits(exitOK).prints(
			`DEVICE  PID  COMMAND       QPS  MRS  REGISTERED  CQS  PDS  CTXS  QP STATES  CM IDS  LISTENING                                 MEMLOCK`,
			`a         7  store           0    0         0 B    0    0     0  -               9  [::]:1,[::]:2,[::]:3,[::]:4 and 2 more  unlimited`,
			`a         8  train           0    0         0 B    0    0     2  -               -  -                                          64 KiB`,
			`a         -  [nvmet_rdma]    0    0         0 B    0    0     0  -               1  192.0.2.1:4420                                  -`,
		)
		hook.Intercept(h.Kernel, func(r hook.Request) error {
			if r.Command == nldev.CmdResCMIDGet {
				return rdmanl.ErrIncomplete
			}
			return nil
		})
		h.run("owners").exits(exitFailure, "a: some CM IDs may be missing").prints(
			`DEVICE  PID  COMMAND  QPS  MRS  REGISTERED  CQS  PDS  CTXS  QP STATES  CM IDS  MEMLOCK`,
			`a         8  train      0    0         0 B    0    0     2  -               ?   64 KiB`,
		)
	})
}

func TestOwnersMarkCountsThatMayBeLow(t *testing.T) {
	onFake(t, withDevices(inventory.Device{Name: "a"}, inventory.Device{Name: "b"}), func(_ *testing.T, h fakeHost) {
		a, b := h.Device("a"), h.Device("b")
		for _, d := range []*rdmafake.Device{a, b} {
			d.AddOwner(inventory.Owner{Kind: inventory.OwnerUnknown, QPs: 2, MRs: 1, RegisteredBytes: 8})
		}
		a.Fail(syscall.EIO, rdmafake.QueryQP)
		hook.Intercept(h.Kernel, func(r hook.Request) error {
			if r.Command == nldev.CmdResCQGet && *r.Device == b.Index() {
				return syscall.ENOMEM
			}
			return nil
		})
		h.run("owners").exits(exitFailure, "a: some QPs may be missing", syscall.ENOMEM.Error()).prints(
			`DEVICE  PID  COMMAND    QPS  MRS  REGISTERED  CQS  PDS  CTXS  QP STATES`,
			`b         -  (unknown)   2+   1+        8 B+    ?    ?     ?  RTS:2`,
			`a         -  (unknown)    ?    1         8 B    0    0     0  -`,
		)
	})
}

func TestOwnersWithoutProcfs(t *testing.T) {
	onFake(t, withDevices(inventory.Device{Name: "a"}), func(t *testing.T, h fakeHost) {
		h.Device("a").AddOwner(inventory.Owner{PID: 7, Command: "train", QPs: 2})
		flag := " -proc " + t.TempDir() + "/missing"
		h.run("qps"+flag).exits(exitFailure, "no names")
		h.run("owners"+flag).exits(exitFailure, "no names").prints(
			`DEVICE  PID  COMMAND  QPS  MRS  REGISTERED  CQS  PDS  CTXS  QP STATES`,
			`a         7  -          2    0         0 B    0    0     0  RTS:2`,
		)
	})
}
