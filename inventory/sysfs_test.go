//go:build linux

package inventory_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/inventory/internal/locate"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// Two VFs without GUIDs trade names after the list was made.
func TestHandBuiltNamesTradePlaces(t *testing.T) {
	for _, counted := range []bool{true, false} {
		sys := filetree.New(t)
		a, b := roce(0, "a", "eth0"), roce(1, "b", "eth1")
		a.NodeGUID, b.NodeGUID = 0, 0
		// The tree shows the names as they are afterwards.
		a.Name, b.Name = "b", "a"
		addCard(sys, pfPath, a)
		addCard(sys, vfPath, b)
		sys.Put("class/infiniband_verbs", "uverbs0/ibdev", "b", "uverbs0/dev", "231:192", "uverbs1/ibdev", "a", "uverbs1/dev", "231:193")
		a.Name, b.Name = "a", "b"
		count := filepath.Join(sys.Root, "kernel/uevent_seqnum")
		if !counted {
			test.Check(t, os.Remove(count))
		}
		h, k := fakeHost(t, inventory.Config{SysRoot: sys.Root}, a, b)
		trade := sync.OnceValue(func() error {
			rename(t, k, a.Index, "c")
			rename(t, k, b.Index, "a")
			rename(t, k, a.Index, "b")
			if counted {
				return os.WriteFile(count, []byte("103\n"), 0)
			}
			return nil
		})
		intercept(k, func(r request, _ uint32) error {
			if r == getCounters {
				return trade()
			}
			return nil
		})
		for i, d := range snapshot(t, h) {
			test.Check(t, d.Err)
			test.Equal(t, "PCI address", d.PCI.Address, filepath.Base([]string{pfPath, vfPath}[i]))
			test.Equal(t, "node", d.Nodes[0].Minor, 192+d.Index)
		}
	}
}

func TestHandBuiltSandboxHidesTheUeventCount(t *testing.T) {
	sys, cards := mellanoxCards(t)
	h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root}, cards...)
	sys.Put("kernel", "uevent_seqnum", filetree.FailsEACCES)
	d := snapshot(t, h)[0]
	test.Check(t, d.Err)
	test.Equal(t, "PCI address", d.PCI.Address, filepath.Base(pfPath))
}

func TestHandBuiltForeignSysfs(t *testing.T) {
	sys, cards := mellanoxCards(t)
	cards[0].NodeGUID++
	cards[1].Name, cards[1].NodeGUID = "../infiniband/mlx5_2", cards[2].NodeGUID
	h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root}, cards...)
	for _, d := range snapshot(t, h)[:2] {
		if d.Err != nil || d.PCI != nil || d.Nodes != nil || len(d.Ports) != 1 {
			t.Errorf("want the netlink part alone: %+v", d)
		}
	}
}

func TestRenamesNeverMixDevices(t *testing.T) {
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 2)
	devs[0].Send(t, 3, 100)
	conn, plain := guest.OpenConn(t), openHost(t, inventory.Config{})
	atRest := snapshot(t, plain)
	holders := slices.Clone(devs) // of the two names
	trade := func() {
		for _, r := range []rdmanl.RenameReq{
			{DevIndex: holders[0].Index, DevName: devs[0].Name + "_"},
			{DevIndex: holders[1].Index, DevName: devs[0].Name},
			{DevIndex: holders[0].Index, DevName: devs[1].Name},
		} {
			if err := conn.Rename(r); err != nil {
				t.Error(err)
			}
		}
		slices.Reverse(holders)
	}
	sysfsPart := func(d inventory.Device) []any { return []any{d.Nodes, d.Ports[0].Rate, d.Ports[0].StandardCounters} }

	// Between netlink and sysfs, where it hurts most.
	h := openHost(t, inventory.Config{})
	once := sync.OnceFunc(trade)
	spyOn(h, func(op string, _ uint32) {
		if op == "Resources" {
			once()
		}
	})
	devices := snapshot(t, h)
	for _, dev := range devs {
		test.Check(t, entry(t, devices, dev).Err)
		test.Equal(t, "after one trade", sysfsPart(entry(t, devices, dev)), sysfsPart(entry(t, atRest, dev)))
	}

	// And at any moment. An entry may then carry an error, or lack a node if its device was
	// renamed and renamed back during the search for nodes.
	var done atomic.Bool
	var trader sync.WaitGroup
	defer trader.Wait()
	defer done.Store(true)
	trader.Go(func() {
		for i := 0; !done.Load(); i++ {
			trade()
			time.Sleep(time.Duration(i%8) * time.Millisecond)
		}
	})
	for whole, deadline := 0, time.Now().Add(10*test.WaitLimit); whole < test.Scale(60, 5000); {
		s, err := plain.Snapshot(t.Context())
		if !errors.Is(err, rdmanl.ErrIncomplete) {
			test.Check(t, err)
		}
		for _, d := range s.Devices {
			i := slices.IndexFunc(devs, func(dev *rdmatest.Device) bool { return dev.Index == d.Index })
			if i < 0 || errors.Is(d.Err, locate.ErrTooManyUevents) {
				continue
			}
			test.Check(t, d.Err)
			want := entry(t, atRest, devs[i])
			test.Equal(t, "under constant renames", sysfsPart(d)[1:], sysfsPart(want)[1:])
			if slices.ContainsFunc(d.Nodes, func(n inventory.Node) bool { return !slices.Contains(want.Nodes, n) }) {
				t.Fatalf("nodes %v, want %v", d.Nodes, want.Nodes)
			}
			whole++
		}
		if time.Now().After(deadline) {
			t.Fatalf("only %d entries were whole", whole)
		}
	}
}

// The tree shows a rename that came after the uverbs node was read, and before the umad node was.
func TestHandBuiltRenameDuringTheSearchForNodes(t *testing.T) {
	sys, d := filetree.New(t), roce(0, "new", "eth0")
	addCard(sys, pfPath, d)
	sys.Put("class/infiniband_verbs", "uverbs0/ibdev", "old", "uverbs0/dev", "231:192")
	sys.Put("class/infiniband_mad", "umad0/ibdev", "new", "umad0/port", "1", "umad0/dev", "231:0")
	h, k := fakeHost(t, inventory.Config{SysRoot: sys.Root}, d)
	listAs(h, "new", "old")
	intercept(k, func(r request, _ uint32) error {
		if r == getDevice {
			return os.WriteFile(sys.Root+"/class/infiniband_verbs/uverbs0/ibdev", []byte("new\n"), 0)
		}
		return nil
	})
	test.Equal(t, "nodes", nodeKinds(snapshot(t, h.WithParts(inventory.PartNodes))[0]), []inventory.NodeKind{inventory.NodeUverbs, inventory.NodeUMAD})
}
