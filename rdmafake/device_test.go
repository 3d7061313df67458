package rdmafake_test

import (
	"errors"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

type states = map[rdmanl.QPState]int

func TestOwnersComeBack(t *testing.T) {
	want := []inventory.Owner{
		{
			Kind: inventory.OwnerProcess, PID: 1, Command: "a\n\xffb", UID: test.Ptr[uint32](1000), PodUID: somePod, ContainerID: someContainer,
			Cgroup:   "/kubepods.slice/kubepods-pod0a1b2c3d_1111_2222_3333_444455556666.slice/cri-containerd-" + someContainer + ".scope",
			Contexts: 2, PDs: 3, CQs: 4, MRs: 3, RegisteredBytes: 1<<40 + 1, QPs: 5000, QPStates: states{rdmanl.QPStateRTS: 4999, rdmanl.QPStateErr: 1},
		},
		{Kind: inventory.OwnerKernel, Module: "nvme_rdma", PDs: 1, QPs: 4, QPStates: states{rdmanl.QPStateRTS: 4}},
		{Kind: inventory.OwnerProcess, PID: 7, QPs: 3, QPStates: states{rdmanl.QPStateReset: 3}},
		{Kind: inventory.OwnerUnknown, Contexts: 1, PDs: 1, QPs: 2, QPStates: states{rdmanl.QPStateRTR: 2}},
	}
	k := rdmafake.New(t, &inventory.Snapshot{Devices: []inventory.Device{{Name: "a"}}})
	for _, o := range want {
		k.Device("a").AddOwner(o)
	}
	host := openHost(t, k.Config())
	test.Equal(t, "owners", test.Must(host.Owners(t.Context()))(t), []inventory.DeviceOwners{{Name: "a", Owners: want}}, alike)
	test.Equal(t, "QPs", snapshotOf(t, k.Config()).Devices[0].Resources["qp"].Used, 5009)
	n := 0
	for _, err := range host.QPs(t.Context()) {
		test.Check(t, err)
		n++
	}
	test.Equal(t, "listed QPs", n, 5009)
}

func TestCgroupIsMadeUp(t *testing.T) {
	k := rdmafake.New(t, rdmafake.EFA(1))
	host := openHost(t, k.Config())
	for _, o := range []inventory.Owner{
		{JobID: "77"}, {JobID: "s5K1KKYAYG5D00"}, {JobID: "12[3].pbs-1.example.org"}, {JobID: "f3AbCdEfGh"},
		{PodUID: somePod}, {ContainerID: someContainer}, {ContainerID: "web"},
		{JobID: "8", PodUID: somePod, ContainerID: someContainer},
	} {
		o.PID, o.Contexts = 5, 1
		release := k.Device("efa_0").AddOwner(o)
		got := test.Must(host.Owners(t.Context()))(t)[0].Owners[0]
		test.Equal(t, got.Cgroup, []string{got.JobID, got.PodUID, got.ContainerID}, []string{o.JobID, o.PodUID, o.ContainerID})
		release()
	}
}

func TestCountedObjectsAreListed(t *testing.T) {
	s := rdmafake.GPUNode(1)
	d := &s.Devices[0]
	d.Resources["qp"], d.Resources["mr"] = inventory.Resource{Used: 5}, inventory.Resource{Used: 2}
	d.Ports[0].QPCounters = []inventory.QPCounter{{ID: 3, QPs: []uint32{900, 3}}}
	k := rdmafake.New(t, s)
	var numbers []uint32
	for _, qp := range test.Must(k.Conn().QPs(rdmanl.QPReq{}))(t) {
		numbers = append(numbers, qp.QPN)
	}
	test.Equal(t, "QPs", numbers, []uint32{2, 3, 4, 5, 900})
	test.Equal(t, "bound QPs", test.Must(k.Conn().QPCounter(rdmanl.QPCounterReq{PortIndex: 1, CounterID: 3}))(t).QPs, []uint32{900, 3})
	test.Equal(t, "owners", test.Must(openHost(t, k.Config()).Owners(t.Context()))(t)[0].Owners,
		[]inventory.Owner{{Kind: inventory.OwnerUnknown, QPs: 5, QPStates: states{rdmanl.QPStateRTS: 5}, MRs: 2}})
}

func TestGIDs(t *testing.T) {
	k := rdmafake.New(t, rdmafake.SRIOV(0))
	host, card := openHost(t, k.Config()), k.Device("mlx5_bond_0")
	want := []inventory.GID{
		{Index: 0, Addr: netip.MustParseAddr("fe80::1"), Type: inventory.GIDTypeRoCEv1, Netdev: "eth0"},
		{Index: 11, Addr: netip.MustParseAddr("::ffff:192.0.2.1"), Type: inventory.GIDTypeRoCEv2, Netdev: "eth0"},
	}
	card.SetGIDs(1, want...)
	test.Equal(t, "GIDs", test.Must(host.GIDs(t.Context(), "mlx5_bond_0", 1))(t), want, cmpopts.EquateComparable(netip.Addr{}))
	test.Equal(t, "index", test.Must(host.RoCEv2Index(t.Context(), "mlx5_bond_0", 1, netip.MustParseAddr("192.0.2.1")))(t), 11)
	card.SetGIDs(1)
	test.Equal(t, "no GIDs", len(test.Must(host.GIDs(t.Context(), "mlx5_bond_0", 1))(t)), 0)
}

func TestSubDevices(t *testing.T) {
	s := rdmafake.GPUNode(1)
	s.Devices = append(s.Devices, inventory.Device{Index: 1, Name: "smi0", Parent: "mlx5_0"}, inventory.Device{Index: 2, Name: "smi1", Parent: "mlx5_0"})
	k := rdmafake.New(t, s)
	conn := k.Conn()
	test.Check(t, conn.Rename(rdmanl.RenameReq{DevName: "parent"}), conn.DelDev(rdmanl.DelDevReq{DevIndex: 2}))
	test.Equal(t, "devices", namesOf(snapshotOf(t, k.Config()).Devices), []string{"parent", "smi0"})
	test.Equal(t, "parent", test.Must(conn.DeviceByName("smi0"))(t).ParentName, "parent")
	k.Device("parent").Remove()
	test.Equal(t, "devices", len(test.Must(conn.Devices())(t)), 0)
}

func TestSubDeviceListedBeforeItsParent(t *testing.T) {
	k := rdmafake.New(t, &inventory.Snapshot{Devices: []inventory.Device{{Index: 2, Name: "smi0", Parent: "mlx5_0"}, {Index: 1, Name: "mlx5_0"}}})
	k.Device("mlx5_0").Remove()
	test.Equal(t, "devices", len(test.Must(k.Conn().Devices())(t)), 0)
}

func TestDevicesThatAreEachOthersParent(t *testing.T) {
	k := rdmafake.New(t, &inventory.Snapshot{Devices: []inventory.Device{{Name: "a", Parent: "b"}, {Name: "b", Parent: "a"}}})
	k.Device("a").Remove()
	test.Equal(t, "devices", len(test.Must(k.Conn().Devices())(t)), 0)
}

func TestDeviceWithTwoPortsIsACard(t *testing.T) {
	k := rdmafake.New(t, &inventory.Snapshot{Devices: []inventory.Device{{Name: "mlx5_0", Ports: []inventory.Port{{Netdev: "eth0"}, {Netdev: "eth1"}}}}})
	test.ErrorIs(t, "DelLink", k.Conn().DelLink(rdmanl.DelLinkReq{}), errors.ErrUnsupported)
}

func TestCardTakesItsSoftwareDevicesAlong(t *testing.T) {
	k := rdmafake.New(t, rdmafake.SRIOV(1))
	test.Check(t, k.Conn().NewLink(rdmanl.NewLinkReq{DevName: "rxe0", LinkType: "rxe", NdevName: "eth2"}))
	k.Device("mlx5_2").Remove()
	test.Equal(t, "devices", namesOf(snapshotOf(t, k.Config()).Devices), []string{"mlx5_bond_0"})
}

func TestRemovalEndsAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := rdmafake.New(t, rdmafake.EFA(1))
		card, conn := k.Device("efa_0"), k.Conn()
		release := card.AddOwner(inventory.Owner{PID: 5, QPs: 1})
		card.Hang()
		errs := make(chan error, 3)
		go func() { errs <- test.ErrOf(conn.Ports(rdmanl.PortReq{})) }()
		go func() { errs <- test.ErrOf(conn.QPs(rdmanl.QPReq{})) }()
		go func() { errs <- test.ErrOf(conn.Counters(rdmanl.CountersReq{PortIndex: 1})) }()
		synctest.Wait()
		test.Equal(t, "calls that returned early", len(errs), 0)
		card.Remove()
		for range cap(errs) {
			test.ErrorIs(t, "a call that hung", <-errs, os.ErrNotExist)
		}
		release()
		card.Recover()
	})
}

func TestWatchSeesTheControls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := rdmafake.New(t, rdmafake.SRIOV(0))
		config := k.Config()
		config.AllNamespaces = true
		card, pod := k.Device("mlx5_bond_0"), k.NetNS(&inventory.NetNS{PodUID: somePod})
		steps := []struct {
			event inventory.EventType
			then  func()
		}{
			{inventory.EventAdded, func() {}},
			{inventory.EventSynced, func() { card.SetPortState(1, rdmanl.PortStateDown) }},
			{inventory.EventPortState, func() { card.Hang() }},
			{inventory.EventFailing, card.Recover},
			{inventory.EventRecovered, func() { test.Check(t, k.Conn().SetNetNS(rdmanl.SetNetNSReq{NetNSFD: pod.FD()})) }},
			{inventory.EventRemoved, func() {}},
			{inventory.EventAdded, card.Remove},
			{inventory.EventRemoved, func() {}},
		}
		for event, err := range openHost(t, config).Watch(t.Context()) {
			test.Check(t, err)
			test.Equal(t, "event", event.Type, steps[0].event)
			if steps[0].then(); len(steps) == 1 {
				break
			}
			steps = steps[1:]
		}
	})
}

func TestImpossibleChangesFailTheTestAndChangeNothing(t *testing.T) {
	r := &fatalRecorder{T: t}
	k := rdmafake.New(r, rdmafake.SRIOV(2))
	card, removed := k.Device("mlx5_2"), k.Device("mlx5_3")
	removed.Remove()
	card.AddOwner(inventory.Owner{PID: 5, Command: "a", QPs: 1})
	before := snapshotOf(t, k.Config())
	owner := func(o inventory.Owner) func() { return func() { card.AddOwner(o) } }
	for hint, change := range map[string]func(){
		`has ["mlx5_bond_0" "mlx5_2"]`: func() { k.Device("mlx5_9") },
		"has been removed":             removed.Remove,
		"no port 2":                    func() { card.SetPortState(2, rdmanl.PortStateDown) },
		"NOP":                          func() { card.SetPortState(1, 0) },
		`"port_xmit_data"`:             func() { card.AdvanceCounter(1, "port_xmit_bytes", 1) },
		"port 0":                       func() { card.SetCounter(0, "out_of_buffer", 1) },
		"not an errno":                 func() { card.Fail(0) },
		"not a Query":                  func() { card.Fail(syscall.EIO, rdmafake.QueryPort, 4) },
		"no QP in state RTS":           func() { card.AdvanceQPs(6, 1) },
		"no process 6":                 func() { k.SetProcessState(6, inventory.ProcessStopped) },
		`"T" is not a state`:           func() { k.SetProcessState(5, "T") },
		"gids[0].Addr":                 func() { card.SetGIDs(1, inventory.GID{}) },
		"Device.Name":                  func() { k.AddDevice(inventory.Device{Name: "mlx5_2"}) },
		"already":                      func() { k.AddNetdev("eth2") },
		"members[1]":                   func() { k.AddNetdev("bond0", "eth0", "a b") },
		"cannot be deleted":            k.NetNS(nil).Delete,
		"needs one from 1":             owner(inventory.Owner{QPs: 1}),
		"another command":              owner(inventory.Owner{PID: 5, Command: "b"}),
		"Owner.Command":                owner(inventory.Owner{PID: 6, Command: "sixteen bytes..."}),
		"Owner.QPStates":               owner(inventory.Owner{PID: 6, QPs: 2, QPStates: states{rdmanl.QPStateRTS: 1}}),
		"Owner.MRs":                    owner(inventory.Owner{PID: 6, MRs: -1}),
		"Owner.RegisteredBytes":        owner(inventory.Owner{PID: 6, RegisteredBytes: 1}),
		"Owner.JobID":                  owner(inventory.Owner{PID: 6, JobID: "7", Cgroup: "/"}),
		"Owner.State":                  owner(inventory.Owner{PID: 6, State: "T"}),
		"Owner.CMIDs":                  owner(inventory.Owner{PID: 6, CMIDs: -1}),
		"Owner.Listening":              owner(inventory.Owner{PID: 6, Listening: make([]netip.AddrPort, 1)}),
		"Owner.LockedMemoryLimit":      owner(inventory.Owner{PID: 6, LockedMemoryLimit: new(uint64), LockedMemoryUnlimited: true}),
		"Owner.Kind":                   owner(inventory.Owner{PID: 6, Module: "ib_core"}),
		"too few IDs":                  owner(inventory.Owner{PID: 6, PDs: 1, QPs: 1 << 30}),
	} {
		test.Contains(t, r.failureOf(change), hint)
	}
	test.Equal(t, "snapshot", snapshotOf(t, k.Config()), before, alike)
}

func TestSiwRefusesIPoIB(t *testing.T) {
	conn := rdmafake.New(t, rdmafake.GPUNode(1)).Conn()
	test.ErrorIs(t, "NewLink", conn.NewLink(rdmanl.NewLinkReq{DevName: "siw0", LinkType: "siw", NdevName: "ib0"}), syscall.EINVAL)
	test.Equal(t, "devices", len(test.Must(conn.Devices())(t)), 1)
}

// A host that runs any program of librdmacm has CM IDs, and Host.QPs lists them.
func TestCountedCMIDsAreListed(t *testing.T) {
	s := rdmafake.GPUNode(1)
	s.Devices[0].Resources = map[string]inventory.Resource{"qp": {Used: 1}, "cm_id": {Used: 2}, "srq": {Used: 1}}
	k := rdmafake.New(t, s)
	conn := k.Conn()
	want := []rdmanl.CMID{{Port: 1}, {Port: 1, ID: 1}}
	test.Equal(t, "CM IDs", test.Must(conn.CMIDs(rdmanl.CMIDReq{}))(t), want)
	test.Equal(t, "one CM ID", test.Must(conn.CMID(rdmanl.CMIDReq{PortIndex: 1, CMIDN: 1}))(t), want[1])
	for _, missing := range []rdmanl.CMIDReq{{PortIndex: 1, CMIDN: 2}, {PortIndex: 2}} {
		test.ErrorIs(t, "a missing CM ID", test.ErrOf(conn.CMID(missing)), os.ErrNotExist)
	}
	var numbers []uint32
	for qp, err := range openHost(t, k.Config()).QPs(t.Context()) {
		test.Check(t, err)
		numbers = append(numbers, qp.QPN)
	}
	test.Equal(t, "QPs", numbers, []uint32{2})
}

// A pod's macvlan can have the same address as a netdev of the host, and a lower index.
func TestRoCEv2IndexPrefersTheNamespacesNetdev(t *testing.T) {
	addr := netip.MustParseAddr("192.0.2.1")
	k := rdmafake.New(t, &inventory.Snapshot{Exclusive: true, Devices: []inventory.Device{
		{Name: "a", Ports: []inventory.Port{{Netdev: "eth0"}}},
		{Name: "a", Ports: []inventory.Port{{Netdev: "net1"}}, NetNS: &inventory.NetNS{Inode: 5}},
	}})
	for want, ns := range map[int]*rdmafake.NetNS{2: k.NetNS(nil), 3: k.NetNS(&inventory.NetNS{Inode: 5})} {
		var gids []inventory.GID
		for i, netdev := range []string{"elsewhere", "eth0", "net1"} {
			gids = append(gids, inventory.GID{Index: 1 + i, Addr: addr, Type: inventory.GIDTypeRoCEv2, Netdev: netdev})
		}
		ns.Device("a").SetGIDs(1, gids...)
		config := k.Config()
		config.AllNamespaces, config.NetNS = false, ns.FD()
		test.Equal(t, "index", test.Must(openHost(t, config).RoCEv2Index(t.Context(), "a", 1, addr))(t), want)
	}
}
