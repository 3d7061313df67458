//go:build linux

package inventory_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/inventory/internal/counters"
	"github.com/rdmanl/rdmanl/rdmafake"
	"github.com/rdmanl/rdmanl/rdmatest"
)

func TestHandBuiltCards(t *testing.T) {
	h, _ := mellanox(t, inventory.Config{})
	devices := snapshot(t, h)
	pf, vf, sf, ib := devices[0], devices[1], devices[2], devices[3]
	for _, d := range devices {
		test.Check(t, d.Err)
	}
	test.Equal(t, "VF", vf.PCI, &inventory.PCI{Address: "0000:3b:0a.2", VF: true, PFAddress: "0000:3b:00.0"})
	test.Equal(t, "rate of a down port", vf.Ports[0].Rate, nil)
	test.Equal(t, "nodes of a device that has none of its own", vf.Nodes, pf.Nodes[2:])
	test.Equal(t, "sub-function", sf.PCI, pf.PCI)
	test.Equal(t, "ports of a mixed card", ib.Ports, []inventory.Port{
		{
			Number: 1, State: rdmanl.PortStateActive, LinkLayer: inventory.LinkLayerInfiniBand, Rate: test.Ptr[uint64](2.5e9), Width: 1, Speed: "SDR",
			Netdev: "ib0", NetdevIndex: 5, Subnet: &inventory.Subnet{Prefix: 0xfe80 << 48, LID: 12, SMLID: 1},
		},
		{Number: 2, State: rdmanl.PortStateActive, LinkLayer: inventory.LinkLayerEthernet},
	})
}

func TestHandBuiltOmit(t *testing.T) {
	whole, _ := mellanox(t, inventory.Config{})
	for part, remove := range map[inventory.Part]func(*inventory.Device, *inventory.Port){
		inventory.PartCounters: func(_ *inventory.Device, p *inventory.Port) {
			p.Counters, p.QPCounters, p.Traffic = nil, nil, inventory.Traffic{}
		},
		inventory.PartStandardCounters: func(_ *inventory.Device, p *inventory.Port) { p.StandardCounters, p.Traffic = nil, inventory.Traffic{} },
		inventory.PartQPCounters:       func(_ *inventory.Device, p *inventory.Port) { p.QPCounters = nil },
		inventory.PartResources:        func(d *inventory.Device, _ *inventory.Port) { d.Resources = nil },
		inventory.PartNodes:            func(d *inventory.Device, _ *inventory.Port) { d.Nodes = nil },
		inventory.PartLink: func(_ *inventory.Device, p *inventory.Port) {
			p.State, p.PhysState, p.LinkLayer, p.Rate, p.Width, p.Speed = 0, 0, "", nil, 0, ""
			p.Netdev, p.NetdevIndex = "", 0
		},
		inventory.PartSysfs: func(d *inventory.Device, p *inventory.Port) {
			d.PCI, d.Nodes, p.Rate, p.StandardCounters, p.Traffic = nil, nil, nil, nil, inventory.Traffic{}
			p.Width, p.Speed = 0, ""
		},
	} {
		h, _ := mellanox(t, inventory.Config{Omit: part})
		got, want := snapshot(t, h)[0], snapshot(t, whole)[0]
		remove(&want, &want.Ports[0])
		got.Duration = want.Duration
		test.Equal(t, fmt.Sprintf("without part %v", part), got, want)
	}
}

func TestHandBuiltFailureCostsLittle(t *testing.T) {
	h, k := mellanox(t, inventory.Config{})
	intercept(k, failing(getResources, 0))
	devices := snapshot(t, h)
	fails(t, devices[0].Err, errDriver, "mlx5_0")
	if d := devices[0]; d.Resources != nil || d.PCI == nil || d.Ports[0].QPCounters == nil {
		t.Errorf("a failure of Resources should cost only those: %+v", d)
	}
	test.Check(t, devices[1].Err)

	failPort(k, 3, 1)
	devices = snapshot(t, h)
	fails(t, devices[3].Err, errDriver)
	test.Equal(t, "states", []rdmanl.PortState{devices[3].Ports[0].State, devices[3].Ports[1].State}, []rdmanl.PortState{0, rdmanl.PortStateActive})

	intercept(k, failing(listDevices, noDevice))
	_, err := h.Snapshot(t.Context())
	fails(t, err, errDriver, "list devices")
}

func TestHandBuiltDeviceLeavesAndReturnsDuringARead(t *testing.T) {
	k := rdmafake.New(t, rdmafake.GPUNode(1))
	h := openFake(t, k, inventory.Config{})
	var away atomic.Bool
	intercept(k, func(r request, _ uint32) error {
		// It is away for one request, and for the library's question why that failed.
		if away.Swap(r == getResources) || r == getResources {
			return unix.EINVAL
		}
		return nil
	})
	test.ErrorIs(t, "away during a request", snapshot(t, h)[0].Err, os.ErrNotExist)

	away.Store(true)
	intercept(k, func(r request, _ uint32) error {
		if r == getDevice && away.Swap(false) {
			return unix.EINVAL
		}
		return nil
	})
	test.ErrorIs(t, "away at the last check", snapshot(t, h)[0].Err, os.ErrNotExist)
}

func TestHandBuiltHungCounterFile(t *testing.T) {
	sys, cards := mellanoxCards(t)
	h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root, Timeout: time.Second}, cards...)
	fifo := filepath.Join(sys.Root, "class/infiniband/mlx5_0/ports/1/counters/link_downed")
	test.Check(t, unix.Mkfifo(fifo, 0o600))
	devices := snapshot(t, h)
	fails(t, devices[0].Err, os.ErrDeadlineExceeded)
	test.Equal(t, "what netlink said", devices[0].Ports[0].Counters["out_of_buffer"], 7)
	test.Check(t, devices[1].Err)
	test.Check(t, os.WriteFile(fifo, []byte("0\n"), 0))
}

// rdmatop 13: traffic read zero where the driver did not count it.
func TestSnapshot(t *testing.T) {
	dev := rdmatest.New(t)
	const messages, size = 10, 1000
	dev.Send(t, messages, size)
	dev.Hold(t, rdmatest.MRs, 3)
	h, conn := openHost(t, inventory.Config{}), guest.OpenConn(t)
	d := entry(t, snapshot(t, h), dev)
	test.Check(t, d.Err)
	test.Equal(t, "unread", d.Unread, nil)
	p := d.Ports[0]
	test.Equal(t, "identity", fmt.Sprintln(d.Name, d.Protocol, d.PCI, p.Number, p.State, p.LinkLayer, p.Netdev, p.NetdevIndex, p.Subnet),
		fmt.Sprintln(dev.Name, "roce <nil> 1 ACTIVE ethernet", dev.Netdev, dev.NetdevIndex, "<nil>"))
	test.Equal(t, "MRs", d.Resources["mr"].Used, 3)
	test.Equal(t, "sends", p.Counters["rdma_sends"], messages)
	if p.Rate == nil || *p.Rate < 1e9 {
		t.Errorf("rate %v", p.Rate)
	}
	if sent := p.Traffic.TxPackets; sent == nil || *sent < messages || *sent != *p.Traffic.RxPackets {
		t.Errorf("packets are missing: %+v", p.Counters)
	}
	switch {
	case guest.KernelAtLeast(7, 3):
		if sent := p.Traffic.TxBytes; sent == nil || *sent < messages*size || *sent > 2*messages*size {
			t.Fatalf("bytes are wrong: %+v", p.Counters)
		}
		fromSysfs := counters.StandardTraffic(p.StandardCounters)
		test.Equal(t, "bytes by sysfs", *fromSysfs.TxBytes, *p.Traffic.TxBytes&^3)
		test.Equal(t, "packets by sysfs", fromSysfs.RxPackets, p.Traffic.RxPackets)
		test.Equal(t, "QPs have a limit", d.Resources["qp"].Limit != nil, true)
	case !guest.KernelAtLeast(6, 13):
		test.Equal(t, "bytes that are not counted", []*uint64{p.Traffic.TxBytes, p.Traffic.RxBytes}, []*uint64{nil, nil})
		test.Equal(t, "standard counters", p.StandardCounters, nil)
		test.Equal(t, "limit of QPs", d.Resources["qp"].Limit, nil)
	}

	test.Equal(t, "first node", d.Nodes[0].Kind, inventory.NodeUverbs)
	uverbs, err := conn.Chardev(rdmanl.ChardevReq{DevIndex: &dev.Index, ChardevType: "uverbs"})
	test.Check(t, err)
	test.Equal(t, "uverbs", d.Nodes[0].Path, "/dev/infiniband/"+uverbs.Name)
	for _, node := range d.Nodes {
		var stat unix.Stat_t
		test.Check(t, unix.Stat(node.Path, &stat))
		test.Equal(t, node.Path, unix.Mkdev(node.Major, node.Minor), stat.Rdev)
	}

	dev.PortDown(t)
	p = entry(t, snapshot(t, h), dev).Ports[0]
	test.Equal(t, "state and rate when down", fmt.Sprint(p.State, p.Rate), "DOWN <nil>")
}

// node_exporter 3265: one odd device took away the metrics of all.
func TestDeviceDeletedDuringSnapshot(t *testing.T) {
	moments := []string{"Port", "Counters", "after QPCounters"}
	devs := rdmatest.NewDevices(t, rdmatest.RXE, 1+len(moments))
	h, conn := openHost(t, inventory.Config{}), guest.OpenConn(t)
	spyOn(h, func(op string, device uint32) {
		if i := slices.Index(moments, op); i >= 0 && device == devs[1+i].Index {
			if err := conn.DelLink(rdmanl.DelLinkReq{DevIndex: device}); err != nil {
				t.Error(err)
			}
		}
	})
	devices := snapshot(t, h)
	if d := entry(t, devices, devs[0]); d.Err != nil || d.Nodes == nil || d.Resources == nil || d.Ports[0].Counters == nil {
		t.Errorf("the device that stays is not whole: %+v", d)
	}
	for _, dev := range devs[1:] {
		fails(t, entry(t, devices, dev).Err, os.ErrNotExist, dev.Name, "gone")
	}
}
