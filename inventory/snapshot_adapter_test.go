//go:build linux && adapter

package inventory_test

// These tests run on a real kernel with the test driver in cmd/rdmavm/adapter,
// which has what rxe lacks. Its figures are constants of that driver.

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/inventory"
)

// An adapter is a device of the test driver, and a Host that sees it alone.
type adapter struct {
	*adaptertest.Device
	t    *testing.T
	host *inventory.Host
}

func newAdapter(t *testing.T, create func(testing.TB) *adaptertest.Device, config inventory.Config) adapter {
	guest.Require(t)
	d := create(t)
	config.Filter = only(d.Name)
	return adapter{d, t, openHost(t, config)}
}

func (a adapter) read() inventory.Device { return snapshot(a.t, a.host)[0] }

func TestAdapterInfiniBandPorts(t *testing.T) {
	a := newAdapter(t, adaptertest.New, inventory.Config{})
	d := a.read()
	test.Check(t, d.Err)
	test.Equal(t, "device", fmt.Sprintln(d.Protocol, d.Firmware, len(d.Ports)), "ib 12.34.5678 2\n")
	p := d.Ports[1]
	test.Equal(t, "link", fmt.Sprintln(p.Number, p.State, p.LinkLayer, *p.Rate), "2 ARMED infiniband 100000000000\n")
	test.Equal(t, "subnet", p.Subnet, &inventory.Subnet{Prefix: 0xfec0000000abcd02, LID: 0x1120, SMLID: 0x2202, LMC: 4})
	test.Equal(t, "counters", p.Counters, map[string]uint64{"rx_requests": 20_000_000_000, "tx_requests": 20_000_000_001})
	// As with mlx5, only sysfs has the traffic, in words.
	count := test.Ptr[uint64]
	test.Equal(t, "traffic", p.Traffic, inventory.Traffic{count(4 * 10_000_000_002), count(4 * 20_000_000_002), count(30002), count(40002)})
	var limit *uint64
	if guest.KernelAtLeast(7, 3) {
		limit = count(100003)
	}
	test.Equal(t, "limit of QPs", d.Resources["qp"].Limit, limit)

	gids, err := a.host.GIDs(t.Context(), a.Name, 2)
	test.Check(t, err)
	if len(gids) != 1 || gids[0].Type != inventory.GIDTypeInfiniBand || !netip.MustParsePrefix("fec0:0:ab:cd02::/64").Contains(gids[0].Addr) {
		t.Errorf("GIDs %v", gids)
	}

	repair := a.Inject(t, adaptertest.FailQueryPort, 1)
	d = a.read()
	_, findErr := a.host.Find(t.Context(), a.Netdev)
	repair()
	fails(t, findErr, adaptertest.Errno)
	test.Equal(t, "Find takes the failure for a miss", errors.Is(findErr, os.ErrNotExist), false)
	fails(t, d.Err, adaptertest.Errno)
	test.Equal(t, "the port that answers", d.Ports[1], p)
	test.Equal(t, "unread", unreadOf(d.Unread), []string{"link/1 failed", "ipoib/1 failed", "netdev/1 failed", "rate/1 failed"})
}

func TestAdapterSwitch(t *testing.T) {
	a := newAdapter(t, adaptertest.NewSwitch, inventory.Config{})
	d := a.read()
	test.Check(t, d.Err)
	test.Equal(t, "ports", fmt.Sprint(len(d.Ports), d.Ports[0].Number, d.Ports[0].Rate != nil), "1 0 true")
	test.Check(t, a.host.WaitActive(t.Context(), a.Name, 0))
}

func TestAdapterQPCounters(t *testing.T) {
	a := newAdapter(t, adaptertest.New, inventory.Config{})
	a.AddQPs(t, adaptertest.QPs{First: 5000, Count: 1, Stride: 1, Port: 2})
	id, err := guest.OpenConn(t).BindQP(rdmanl.BindQPReq{DevIndex: a.Index, PortIndex: 2, LQPN: 5000})
	test.Check(t, err)
	ports, base := a.read().Ports, 1000*uint64(id+1)
	test.Equal(t, "port 1", ports[0].QPCounters, nil)
	test.Equal(t, "port 2", ports[1].QPCounters, []inventory.QPCounter{
		{ID: id, QPs: []uint32{5000}, Counters: map[string]uint64{"rx_requests": base, "tx_requests": base + 1}},
	})
}

// rdma_exporter 13: a stuck call hung the scrape and leaked goroutines.
func TestAdapterStuckInTheDriver(t *testing.T) {
	a := newAdapter(t, adaptertest.New, inventory.Config{Timeout: 2 * time.Second})
	goroutines := runtime.NumGoroutine()
	unblock := a.Inject(t, adaptertest.BlockGetStats, 1)
	for range 20 {
		fails(t, a.read().Err, os.ErrDeadlineExceeded)
	}
	test.Equal(t, "requests stuck in the driver", adaptertest.Blocked(t), 1)
	test.Check(t, a.host.WaitActive(t.Context(), a.Name, 1))

	unblock()
	settlesAtGoroutines(t, goroutines)
	test.Check(t, a.read().Err)
}
