//go:build linux && integration && adapter

package inventory_test

import (
	"os"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// Only the bond is announced, and the port names one of its members.
func TestWatchIsWokenByABond(t *testing.T) {
	card := adaptertest.NewCard(t, adaptertest.MLX5Bond)
	h := openHost(t, inventory.Config{PollInterval: time.Hour})
	test.Check(t, h.WaitActive(t.Context(), card.Name, 1))
	f := idleWatch(t, h)
	guest.IP(t, "link set "+card.Bond+" down")
	f.until("port_state " + card.Name + "/1 ACTIVE>DOWN")
}

// In shared mode, only the netdev goes to a pod.
func TestWatchIsWokenByANetdevThatMoves(t *testing.T) {
	card, p := rdmatest.NewCard(t, rdmatest.MLX5RoCE), guest.NewPod(t)
	h := openHost(t, inventory.Config{PollInterval: time.Hour})
	f := idleWatch(t, h)
	guest.IP(t, "link set "+card.Netdev+" netns "+p.NetNS)
	f.until("netdev " + card.Name + "/1 " + card.Netdev + ">")
	f = idleWatch(t, h)
	p.Stop()
	f.until("netdev " + card.Name + "/1 >" + card.Netdev)
}

func TestWatchIsWokenInsidePods(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card, first, second := rdmatest.NewCard(t, rdmatest.MLX5RoCE), guest.NewPod(t), guest.NewPod(t)
	all := openHost(t, inventory.Config{AllNamespaces: true, PollInterval: time.Hour})
	host := openHost(t, inventory.Config{PollInterval: time.Hour})
	f := idleWatch(t, host)
	moveCard(t, card, first.NetNS, "")
	f.until("removed " + card.Name)

	test.Check(t, all.WaitActive(t.Context(), card.Name, 1))
	f = idleWatch(t, all)
	card.SetPortState(t, 1, rdmanl.PortStateDown)
	f.until("port_state " + card.Name + "/1 ACTIVE>DOWN")

	f = idleWatch(t, all)
	from, to := test.Must(os.Open(first.NetNS))(t), test.Must(os.Open(second.NetNS))(t)
	inFirst := test.Must(rdmanl.Open(&rdmanl.Config{NetNS: int(from.Fd())}))(t)
	test.Check(t, inFirst.SetNetNS(rdmanl.SetNetNSReq{DevIndex: card.Index, NetNSFD: int(to.Fd())}), inFirst.Close(), from.Close(), to.Close())
	test.Equal(t, "the namespace after the move", inodeOf(f.until("added "+card.Name).Device.NetNS), second.Inode)

	// The Watches above still have their sockets, which must not keep the pod alive.
	f = idleWatch(t, host)
	second.Stop()
	f.until("added " + card.Name)
}

// The Watch is paused while one pod ends and the next starts.
func TestWatchSeesAMoveToAReusedInode(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card, first := rdmatest.NewCard(t, rdmatest.EFA), guest.NewPod(t)
	guest.Move(t, card.Index, first.NetNS, "")
	f := idleWatch(t, openHost(t, inventory.Config{AllNamespaces: true, PollInterval: 20 * time.Millisecond}))
	first.Stop()
	awaitPlaces(t, openHost(t, inventory.Config{}), place(card.Name, 0))
	// The kernel gives out the lowest free inode, and frees that of a namespace in the background.
	var second *guest.Pod
	test.Eventually(t, "the inode to be used again", func() bool {
		if second = guest.NewPod(t); second.Inode > first.Inode {
			second.Stop()
		}
		return second.Inode == first.Inode
	})
	guest.Move(t, card.Index, second.NetNS, "")
	f.expect("removed " + card.Name)
	test.Equal(t, "the path", f.until("added "+card.Name).Device.NetNS.Path, second.NetNS)
}
