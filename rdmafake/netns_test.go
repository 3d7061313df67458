package rdmafake_test

import (
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func TestNamespaceCanBeOpenedByItsPath(t *testing.T) {
	k := rdmafake.New(t, rdmafake.SRIOV(1))
	pod := k.NetNS(&inventory.NetNS{})
	k.Device("mlx5_2").AddOwner(inventory.Owner{PID: 5, QPs: 1})
	file := test.Must(os.Open(pod.Path()))(t)
	defer file.Close()
	test.Check(t, k.Conn().SetNetNS(rdmanl.SetNetNSReq{DevIndex: 1, NetNSFD: int(file.Fd())}))

	config := k.Config()
	config.AllNamespaces = true
	moved := snapshotOf(t, config).Devices[1]
	test.Equal(t, "path", moved.NetNS.Path, pod.Path())
	test.Equal(t, "QPs that the process has kept", moved.Resources["qp"].Used, 0)
	test.Equal(t, "the namespace that a snapshot shows", k.NetNS(moved.NetNS).Path(), pod.Path())
	if k.NetNS(&inventory.NetNS{}).Path() == pod.Path() {
		t.Error("the zero NetNS did not add a namespace")
	}
}

func TestDeletedNamespaceReturnsItsDevices(t *testing.T) {
	s := rdmafake.SRIOV(2)
	inPod := &s.Devices[2]
	inPod.NetNS, inPod.Name = &inventory.NetNS{Inode: 4026532001, Path: "/run/netns/pod", PodUID: somePod}, "mlx5_2"
	inPod.Ports[0].Netdev, inPod.Ports[0].NetdevIndex = "eth0", 2
	k := rdmafake.New(t, s)
	host := openHost(t, k.Config())
	test.Equal(t, "snapshot", test.Must(host.Snapshot(t.Context()))(t), s, alike)

	pod := k.NetNS(&inventory.NetNS{Inode: 4026532001})
	test.Equal(t, "the pod's device", pod.Device("mlx5_2").Index(), 2)
	fd := pod.FD()
	pod.Delete()
	back := test.Must(host.Snapshot(t.Context()))(t).Devices[2]
	test.Equal(t, "names", []any{back.Name, back.NetNS == nil, back.Ports[0].Netdev, back.PCI}, []any{"ibdev2", true, "dev2", inPod.PCI})
	test.ErrorIs(t, "a move into it", k.Conn().SetNetNS(rdmanl.SetNetNSReq{NetNSFD: fd}), os.ErrInvalid)
	test.Check(t, k.Conn().SetNetNSMode(rdmanl.SetNetNSModeReq{NetNSShared: true}))
}

func TestDeletedNamespaceCannotBeEntered(t *testing.T) {
	r := &fatalRecorder{T: t}
	pod := rdmafake.New(r, nil).NetNS(new(inventory.NetNS))
	pod.Delete()
	test.Contains(t, r.failureOf(func() { pod.FD() }), "has been deleted")
	test.Contains(t, r.failureOf(func() { pod.Conn() }), "has been deleted")
}

func TestReturningDeviceTakesTheLowestFreeNameLast(t *testing.T) {
	k := rdmafake.New(t, &inventory.Snapshot{Exclusive: true, Devices: []inventory.Device{
		{Name: "a", Ports: []inventory.Port{{Netdev: "eth0"}}},
		{Name: "ibdev2", Ports: []inventory.Port{{Netdev: "dev7"}}},
		{Name: "a", Ports: []inventory.Port{{Netdev: "eth0", NetdevIndex: 7}}, NetNS: &inventory.NetNS{Inode: 5}},
	}})
	k.NetNS(&inventory.NetNS{Inode: 5}).Delete()
	back := snapshotOf(t, k.Config()).Devices[2]
	test.Equal(t, "names", []string{back.Name, back.Ports[0].Netdev}, []string{"ibdev0", "dev0"})
}
