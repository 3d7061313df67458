//go:build linux && integration && adapter

package inventory_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// These tests change the host between two calls of a Host that remembers where the devices are.

func TestFindFollowsARememberedCard(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card, p := adaptertest.NewCard(t, rdmatest.MLX5RoCE), guest.NewPod(t)
	all := openHost(t, inventory.Config{AllNamespaces: true})
	expect := func(query string, want ...string) {
		t.Helper()
		for range 2 { // The second time, the Host remembers.
			test.Equal(t, query, places(test.Must(all.Find(t.Context(), query))(t)), want)
		}
	}
	expect(card.Name, place(card.Name, 0))
	test.Check(t, guest.OpenConn(t).Rename(rdmanl.RenameReq{DevIndex: card.Index, DevName: "renamed"}))
	test.ErrorIs(t, "the old name", test.ErrOf(all.Find(t.Context(), card.Name)), os.ErrNotExist)
	expect(card.PCIAddress, place("renamed", 0))

	sub := card.AddSubFunction(t, 1)
	guest.Move(t, sub.Index, p.NetNS, "")
	expect(card.PCIAddress, place("renamed", 0), place(sub.Name, p.Inode))
	guest.JoinCgroup(t, p.PID, guest.PodCgroup(somePod, sandbox))
	test.Equal(t, "the pod", test.Must(all.Find(t.Context(), sub.Name))(t)[0].NetNS.PodUID, somePod)
}

// The kernel registers a device even if ib_uverbs fails to give it a node.
func TestNewDeviceWithoutNodesOnAnEmptyHost(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card, p := adaptertest.NewCard(t, rdmatest.MLX5RoCE), guest.NewPod(t)
	guest.Move(t, card.Index, p.NetNS, "")
	all := openHost(t, inventory.Config{AllNamespaces: true})
	test.Equal(t, "before", places(snapshot(t, all)), []string{place(card.Name, p.Inode)})
	bare := adaptertest.New(t)
	test.Equal(t, "after", places(snapshot(t, all)), []string{place(card.Name, p.Inode), place(bare.Name, 0)})
	p.Stop()
	awaitPlaces(t, all, place(card.Name, 0), place(bare.Name, 0))
}

// The kernel gives a new namespace the lowest free inode, so these pods usually share one.
func TestKeptSysfsOutlivesItsNamespace(t *testing.T) {
	rdmatest.ExclusiveMode(t)
	card := adaptertest.NewCard(t, rdmatest.EFA)
	all, plain := openHost(t, inventory.Config{AllNamespaces: true, Transient: true}), openHost(t, inventory.Config{Transient: true})
	uses := func() (counts string) {
		for _, module := range []string{"ib_core", "ib_uverbs", adaptertest.Module} {
			counts += fmt.Sprintf("%s %s", module, test.Must(os.ReadFile("/sys/module/"+module+"/refcnt"))(t))
		}
		return counts
	}
	for range 3 {
		p := guest.NewPod(t)
		guest.Move(t, card.Index, p.NetNS, "")
		before := uses()
		test.Equal(t, "places", places(snapshot(t, all)), []string{place(card.Name, p.Inode)})
		test.Equal(t, "the modules' users", uses(), before)
		p.Stop()
		awaitPlaces(t, plain, place(card.Name, 0))
	}
}
