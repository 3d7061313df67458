//go:build linux

package inventory_test

import (
	"fmt"
	"net/netip"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
)

func TestHandBuiltProcessStates(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{}, roce(0, "dev0", "eth0"))
	for _, state := range []inventory.ProcessState{
		"", inventory.ProcessRunning, inventory.ProcessSleeping, inventory.ProcessUninterruptible,
		inventory.ProcessStopped, inventory.ProcessTraced, inventory.ProcessZombie,
	} {
		release := k.Device("dev0").AddOwner(inventory.Owner{PID: 100, Command: "train", State: state, QPs: 1})
		test.Equal(t, "state", readBack(t, ownersOf(t, h))[0].State, state)
		release()
	}
}

func TestHandBuiltCMIDs(t *testing.T) {
	const listen, connect = uint8(rdmanl.CMStateListen), uint8(rdmanl.CMStateConnect)
	addr := netip.MustParseAddrPort
	h, k := hostWithObjects(t, inventory.Config{ProcRoot: busyProcfs(t).Root}, &objects{cmIDs: []rdmanl.CMID{
		{PID: 100, State: listen, Src: addr("[2001:db8::1]:5")},
		{PID: 101, State: listen, Src: addr("0.0.0.0:9")},
		{PID: 100, State: listen, Src: addr("0.0.0.0:9")}, // in another port space or namespace
		{PID: 100, State: connect, Src: addr("192.0.2.1:9")},
		{PID: 200, State: listen}, // AF_IB
		{PID: 200, State: uint8(rdmanl.CMStateAddrBound), Src: addr("192.0.2.1:8")},
		{PID: exitedThread, State: listen, Src: addr("192.0.2.1:7")},
	}})
	var got []string
	for _, o := range ownersOf(t, h) {
		got = append(got, fmt.Sprint(o.Kind, " ", o.PID, o.CMIDs, o.Listening))
	}
	test.Equal(t, "owners", got, []string{"process 100 4 [0.0.0.0:9 [2001:db8::1]:5]", "process 200 2 []", "unknown 0 1 [192.0.2.1:7]"})

	for err, onlyShort := range map[error]bool{rdmanl.ErrIncomplete: true, errDriver: false} {
		intercept(k, refusing{listCMIDs: err}.before)
		d := test.Must(h.Owners(t.Context()))(t)[0]
		fails(t, d.Err, err)
		test.Equal(t, "OnlyCMIDsShort and OnlyQPsShort", []bool{d.OnlyCMIDsShort, d.OnlyQPsShort}, []bool{onlyShort, false})
	}
}

func TestHandBuiltOnlyOwnersReadsLimits(t *testing.T) {
	proc := busyProcfs(t)
	proc.Put("100", "limits", filetree.FailsEIO)
	h, _ := hostWithObjects(t, inventory.Config{ProcRoot: proc.Root}, busy())
	test.Equal(t, "QPs", len(qpsOf(t, h)), len(busy().qps))
	d := test.Must(h.Owners(t.Context()))(t)[0]
	fails(t, d.Err, syscall.EIO, "limits")
	test.Equal(t, "the process's pod", d.Owners[0].PodUID, podUID)
}

func TestHandBuiltListenersComeBack(t *testing.T) {
	h, k := fakeHost(t, inventory.Config{}, roce(0, "dev0", "eth0"))
	addr := netip.MustParseAddrPort
	want := []inventory.Owner{
		{Kind: inventory.OwnerProcess, PID: 7, CMIDs: 5, Listening: []netip.AddrPort{addr("0.0.0.0:1"), addr("[2001:db8::1]:2")}, LockedMemoryLimit: new(uint64)},
		{Kind: inventory.OwnerProcess, PID: 8, CMIDs: 2, LockedMemoryUnlimited: true},
		{Kind: inventory.OwnerKernel, Module: "nvmet_rdma", CMIDs: 1, Listening: []netip.AddrPort{addr("192.0.2.1:4420")}},
	}
	for _, o := range want {
		k.Device("dev0").AddOwner(o)
	}
	test.Equal(t, "owners", readBack(t, ownersOf(t, h)), want)
	addsUp(t, h, want)
}
