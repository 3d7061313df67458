//go:build linux

package inventory_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// unreadOf gives each unread part as "part/port kind".
func unreadOf(unread []inventory.Unread) (list []string) {
	for _, u := range unread {
		port := ""
		if u.Port != nil {
			port = fmt.Sprint("/", *u.Port)
		}
		list = append(list, fmt.Sprintf("%v%s %s", u.Part, port, u.Kind))
	}
	return list
}

func TestHandBuiltEachFailureIsUnread(t *testing.T) {
	h, k := mellanox(t, inventory.Config{})
	intercept(k, refusing{getPort: errDriver, getResources: syscall.ENOMEM}.before)
	d := snapshot(t, h)[0]
	test.Equal(t, "unread", unreadOf(d.Unread), []string{"resources failed", "link/1 failed", "ipoib/1 failed", "netdev/1 failed", "rate/1 failed"})
	test.ErrorIs(t, "the link", d.Unread[1].Err, errDriver)
	test.ErrorIs(t, "the resources", d.Unread[0].Err, syscall.ENOMEM)
	test.ErrorIs(t, "Err", d.Err, syscall.ENOMEM)
	test.Equal(t, "bytes sent by the port without a link", *d.Ports[0].Traffic.TxBytes, 1000)
}

func TestHandBuiltAHangCostsThePartsAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := rdmafake.New(t, rdmafake.GPUNode(1))
		k.Device("mlx5_0").Hang(rdmafake.QueryPort)
		h := openFake(t, k, inventory.Config{}).WithParts(inventory.PartCounters | inventory.PartRate)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		d := test.Must(h.Snapshot(ctx))(t).Devices[0]
		test.Equal(t, "at the deadline", unreadOf(d.Unread), []string{"link deadline", "netdev deadline", "rate deadline"})
		test.Equal(t, "has counters", d.Ports[0].Counters != nil, true)
		d = snapshot(t, h)[0]
		test.Equal(t, "later", unreadOf(d.Unread), []string{"link hung", "netdev hung", "rate hung"})
		test.Equal(t, "still has counters", d.Ports[0].Counters != nil, true)
	})
}

func TestHandBuiltWithoutSysfsItsPartsAreHidden(t *testing.T) {
	k, root := rdmafake.New(t, rdmafake.GPUNode(1)), missing(t)
	d := snapshot(t, openFake(t, k, inventory.Config{SysRoot: root}))[0]
	test.Check(t, d.Err)
	test.Equal(t, "unread", unreadOf(d.Unread), []string{
		"pci hidden", "nodes hidden", "standard_counters/1 hidden", "device_counters hidden", "card hidden", "ipoib/1 hidden", "rate/1 hidden",
	})
	fails(t, d.Unread[0].Err, errors.ErrUnsupported, root, "mount")
	test.Equal(t, "if they are not asked for", snapshot(t, openFake(t, k, inventory.Config{SysRoot: root, Omit: inventory.PartSysfs}))[0].Unread, nil)
}

func TestHandBuiltEveryStandardCounterIsRefused(t *testing.T) {
	h, _, _ := hostWithFiles(t, roce(0, "dev0", "eth0"), "ports/1/counters/link_downed", filetree.FailsEINVAL)
	for range 2 { // The second call skips the file.
		test.Equal(t, "unread", unreadOf(snapshot(t, h)[0].Unread), []string{"standard_counters/1 hidden"})
	}
}

func TestHandBuiltPartsOfACall(t *testing.T) {
	k := rdmafake.New(t, rdmafake.GPUNode(2))
	k.Device("mlx5_1").SetGIDs(1, inventory.GID{Addr: address("fe80::1")})
	h := openFake(t, k, inventory.Config{Omit: inventory.PartSysfs | inventory.PartCounters})
	for asked, want := range map[*inventory.Host]string{
		h:                                  "resources, link, netdev",
		h.WithParts(0):                     "",
		h.WithParts(inventory.PartCard):    "pci, card",
		h.WithParts(inventory.PartGIDs):    "gids",
		h.WithParts(inventory.PartSysfs):   "counters, pci, pcie_tree, nodes, standard_counters, device_counters, link, card, ipoib, gids, pkeys, pcie_path, netdev, rate, gid_table, sriov, functions, gpus",
		openFake(t, k, inventory.Config{}): "counters, resources, qp_counters, pci, nodes, standard_counters, device_counters, link, card, ipoib, netdev, rate",
	} {
		s := test.Must(asked.Snapshot(t.Context()))(t)
		test.Equal(t, "parts", s.Parts.String(), want)
		test.Equal(t, "GIDs with "+want, len(s.Devices[1].Ports[0].GIDs) == 1, strings.Contains(want, "gids"))
	}

	// A plugin's Find asks no driver anything.
	intercept(k, refusing{getPort: errDriver, getCounters: errDriver, getResources: errDriver}.before)
	view := h.WithParts(inventory.PartNodes)
	d := test.Must(view.Find(t.Context(), "20:00.0"))(t)[0]
	test.Check(t, d.Err)
	test.Equal(t, "name and nodes", fmt.Sprintln(d.Name, nodeKinds(d), d.PCI), "mlx5_1 [uverbs issm umad rdma_cm] <nil>\n")
	test.Check(t, view.Close())
	test.ErrorIs(t, "after the view is closed", test.ErrOf(h.Snapshot(t.Context())), os.ErrClosed)
}

// The snapshots are built by hand.
func TestUnreadFaultsAreNoZero(t *testing.T) {
	at := func(second int64, faults uint64, unread ...inventory.Unread) *inventory.Snapshot {
		values := counterValues{"out_of_buffer": faults}
		return &inventory.Snapshot{Time: time.Unix(second, 0), Devices: []inventory.Device{
			{Unread: unread, Ports: []inventory.Port{{Number: 1, Counters: values}, {Number: 2, Counters: values}}},
		}}
	}
	hidden := inventory.Unread{Part: inventory.PartStandardCounters, Port: test.Ptr[uint32](1), Kind: inventory.UnreadHidden}
	other := inventory.Unread{Part: inventory.PartResources, Kind: inventory.UnreadFailed}
	for _, pair := range [][2]*inventory.Snapshot{{at(0, 0, hidden), at(1, 0, other)}, {at(0, 0), at(1, 0, hidden)}, {at(0, 0, hidden), at(1, 0, hidden)}} {
		ports := inventory.RatesBetween(pair[0], pair[1]).Devices[0].Ports
		test.Equal(t, "faults", []*float64{ports[0].Faults, ports[1].Faults}, []*float64{nil, test.Ptr(0.0)})
		test.Equal(t, "unread", [][]string{unreadOf(ports[0].Unread), unreadOf(ports[1].Unread)}, [][]string{{"standard_counters/1 hidden"}, nil})
	}
	test.Equal(t, "the faults that are seen", *inventory.RatesBetween(at(0, 0), at(1, 5, hidden)).Devices[0].Ports[0].Faults, 5)
}
