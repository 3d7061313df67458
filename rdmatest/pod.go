package rdmatest

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/adapter"
	"github.com/rdmanl/rdmanl/internal/rtnl"
)

// A Pod is an empty network namespace, such as a container runtime hands to a CNI plugin.
type Pod struct {
	// NetNS is a path of the namespace, which other processes can open too. It is
	// valid until the pod is removed.
	NetNS string

	host    *host
	removed atomic.Bool
}

// livePods counts the pods that are not yet removed.
var livePods atomic.Int32

// NewPod returns a pod, which is removed when the test ends. It needs a kernel with
// RDMA, and CAP_SYS_ADMIN.
func NewPod(tb TB) *Pod {
	tb.Helper()
	h, err := newHost()
	p := &Pod{host: h}
	if h != nil {
		p.NetNS = h.path
		livePods.Add(1)
		tb.Cleanup(func() { p.Remove(tb) })
	}
	if errors.Is(err, os.ErrPermission) {
		err = &unavailableError{reason: "making a pod needs privilege (CAP_SYS_ADMIN)", cause: err}
	}
	skipOrCheck(tb, asUnavailable(err, "this kernel has no RDMA", "ib_core"))
	return p
}

var errNoPod = errors.New("the Pod is not from NewPod")

func (p *Pod) usable() error {
	if p == nil || p.host == nil {
		return errNoPod
	}
	if p.removed.Load() {
		return fmt.Errorf("the pod has been removed: %w", os.ErrClosed)
	}
	return nil
}

// Do calls f in the pod, with the pod's /sys, as [Device.Do] does on a host.
func (p *Pod) Do(f func() error) error {
	if err := p.usable(); err != nil {
		return fmt.Errorf("rdmatest: %w", err)
	}
	return p.host.do(f)
}

// MoveTo gives the card to a pod, as the SR-IOV and RDMA CNI plugins do. The netdev
// moves, which sets it down. In [ExclusiveMode] the RDMA device moves too; in shared
// mode every namespace has it already. The device and its netdev must be in the caller's namespace.
func (c *Card) MoveTo(tb TB, pod *Pod) {
	tb.Helper()
	c.checkMade(tb)
	check(tb, pod.usable())
	if err := c.move(pod.host.fd); err != nil {
		tb.Fatalf("rdmatest: move %s to a pod: %v", c.Name, err)
	}
}

func (c *Card) move(netNS int) error {
	rdma, err := rdmanl.Open(nil)
	if err != nil {
		return err
	}
	defer rdma.Close()
	sys, err := rdma.Sys()
	if err == nil && !sys.NetNSShared {
		err = rdma.SetNetNS(rdmanl.SetNetNSReq{DevIndex: c.Index, NetNSFD: netNS})
	}
	if err != nil || c.NetdevIndex == 0 {
		return err
	}
	route, err := rtnl.Open(0)
	if err != nil {
		return err
	}
	defer route.Close()
	return route.Move(c.NetdevIndex, netNS)
}

// Remove kills the pod's processes and ends its namespace. It returns once the kernel has
// given the cards' devices and netdevs back to the host. A second call does nothing.
func (p *Pod) Remove(tb TB) {
	tb.Helper()
	if p == nil || p.host == nil {
		check(tb, errNoPod)
	}
	if p.removed.Swap(true) {
		return
	}
	defer livePods.Add(-1)
	err := p.host.shutDown()
	p.host.close()
	if check(tb, err); adapter.Loaded() {
		check(tb, explain("wait for the pod's cards", adapter.Set("check_left", p.host.id), reasons{
			syscall.EBUSY: "something still holds its namespace, such as an open socket",
		}))
	}
}

// ExclusiveMode gives each RDMA device to one network namespace alone, until the test ends.
// The kernel refuses to change the mode while a second namespace exists, so call this
// before [NewPod] and [NewPair], and not in a parallel test.
//
// The mode is the whole machine's, so the test is skipped outside rdmavm.
func ExclusiveMode(tb TB) {
	tb.Helper()
	if !inGuest() {
		skipOrCheck(tb, &unavailableError{reason: "exclusive mode would affect every program on this machine"})
	}
	rdma, err := rdmanl.Open(nil)
	skipOrCheck(tb, asUnavailable(err, "this kernel has no RDMA", "ib_core"))
	closeAtEnd(tb, rdma.Close)
	sys, err := rdma.Sys()
	if check(tb, err); !sys.NetNSShared {
		return
	}
	if livePods.Load() > 0 {
		tb.Fatalf("rdmatest: call ExclusiveMode before NewPod: the mode cannot change while a pod exists")
	}
	check(tb, setNetNSMode(rdma, false))
	tb.Cleanup(func() {
		if err := setNetNSMode(rdma, true); err != nil {
			tb.Errorf("rdmatest: clean-up: restore shared mode: %v", err)
		}
	})
}

// setNetNSMode waits out namespaces that have ended, which the kernel frees in the background.
func setNetNSMode(rdma *rdmanl.Conn, shared bool) error {
	return pollUntil("the other network namespaces to go (call ExclusiveMode before NewPod and NewPair)", waitLimit, func() (bool, error) {
		err := rdma.SetNetNSMode(rdmanl.SetNetNSModeReq{NetNSShared: shared})
		if errors.Is(err, syscall.EBUSY) {
			return false, nil
		}
		return true, err
	})
}
