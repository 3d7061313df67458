package rdmafake_test

import (
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// driverErrno is the test adapter's.
const driverErrno = syscall.Errno(121)

// A rig is a kernel, fake or real, with the means to do what netlink cannot. It knows a
// device by its index.
type rig interface {
	open() *rdmanl.Conn
	config() *inventory.Config
	hostFD() int
	hasRenameEvents() bool

	addCard() inventory.Device
	remove(inventory.Device)
	setPortState(inventory.Device, rdmanl.PortState)
	setCounter(d inventory.Device, port uint32, name string, value uint64)
	// addProcess returns counts with the process's identity added. The QPs are numbered from 2.
	addProcess(d inventory.Device, counts inventory.Owner) (_ inventory.Owner, release func())
	fail(inventory.Device, rdmafake.Query) (end func())
	hangCounters(inventory.Device) (end func())
	// addPod adds a namespace of the pod somePod.
	addPod() pod
}

type pod struct {
	fd   int
	conn *rdmanl.Conn
}

// facts are what a real rig chooses, and a fake of it must be told.
type facts struct {
	card         inventory.Device
	process      inventory.Owner
	netNS        inventory.NetNS
	renameEvents bool
}

func (f *facts) hasRenameEvents() bool { return f.renameEvents }

func (f *facts) owner(counts inventory.Owner) inventory.Owner {
	p := f.process
	counts.Kind, counts.PID, counts.Command, counts.Cgroup, counts.UID = inventory.OwnerProcess, p.PID, p.Command, p.Cgroup, p.UID
	return counts
}

type fakeRig struct {
	facts
	t      *testing.T
	kernel *rdmafake.Kernel
	pod    *rdmafake.NetNS
}

func (r *fakeRig) open() *rdmanl.Conn        { return r.kernel.Conn() }
func (r *fakeRig) config() *inventory.Config { return r.kernel.Config() }
func (r *fakeRig) hostFD() int               { return r.kernel.NetNS(nil).FD() }

func (r *fakeRig) find(d inventory.Device) *rdmafake.Device {
	for _, ns := range []*rdmafake.NetNS{r.kernel.NetNS(nil), r.pod} {
		if now, err := ns.Conn().Device(rdmanl.DeviceReq{DevIndex: d.Index}); err == nil {
			return ns.Device(now.Name)
		}
	}
	r.t.Fatalf("no device has index %d", d.Index)
	return nil
}

func (r *fakeRig) addCard() inventory.Device {
	card := r.card
	card.Index = r.kernel.AddDevice(card).Index()
	return card
}

func (r *fakeRig) remove(d inventory.Device) { r.find(d).Remove() }

func (r *fakeRig) setPortState(d inventory.Device, state rdmanl.PortState) {
	r.find(d).SetPortState(1, state)
}

func (r *fakeRig) setCounter(d inventory.Device, port uint32, name string, value uint64) {
	r.find(d).SetCounter(port, name, value)
}

func (r *fakeRig) addProcess(d inventory.Device, counts inventory.Owner) (inventory.Owner, func()) {
	return r.owner(counts), r.find(d).AddOwner(r.owner(counts))
}

func (r *fakeRig) fail(d inventory.Device, query rdmafake.Query) func() {
	r.find(d).Fail(driverErrno, query)
	return r.find(d).Recover
}

func (r *fakeRig) hangCounters(d inventory.Device) func() {
	r.find(d).Hang(rdmafake.QueryCounters)
	return r.find(d).Recover
}

func (r *fakeRig) addPod() pod {
	r.netNS.PodUID = somePod
	r.pod = r.kernel.NetNS(&r.netNS)
	return pod{r.pod.FD(), r.pod.Conn()}
}
