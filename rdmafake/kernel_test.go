package rdmafake_test

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

func namesOf(devices []inventory.Device) (names []string) {
	for _, d := range devices {
		names = append(names, d.Name)
	}
	return names
}

func TestWhatIsNotModelledIsUnsupported(t *testing.T) {
	s := rdmafake.GPUNode(2)
	s.Devices[0].Resources = map[string]inventory.Resource{"qp": {Used: 1}, "mr": {Used: 1}, "cq": {Used: 1}, "srq": {Used: 1}}
	s.Devices[1].Resources = nil
	k := rdmafake.New(t, s)
	c, host := k.Conn(), openHost(t, k.Config())
	qp := rdmanl.QPReq{PortIndex: 1, LQPN: 2}
	for name, err := range map[string]error{
		"RawQPs":               test.ErrOf(c.RawQPs(qp)),
		"RawQP":                test.ErrOf(c.RawQP(qp)),
		"RawCQs":               test.ErrOf(c.RawCQs(rdmanl.CQReq{})),
		"RawMR":                test.ErrOf(c.RawMR(rdmanl.MRReq{})),
		"RawSRQs":              test.ErrOf(c.RawSRQs(rdmanl.SRQReq{})),
		"SRQs":                 test.ErrOf(c.SRQs(rdmanl.SRQReq{})),
		"SRQ":                  test.ErrOf(c.SRQ(rdmanl.SRQReq{})),
		"MRCounters":           test.ErrOf(c.MRCounters(rdmanl.MRCounterReq{})),
		"MRCounter":            test.ErrOf(c.MRCounter(rdmanl.MRCounterReq{})),
		"CounterMode":          test.ErrOf(c.CounterMode(rdmanl.CounterModeReq{PortIndex: 1})),
		"SetAutoCounterMode":   c.SetAutoCounterMode(rdmanl.SetAutoCounterModeReq{PortIndex: 1, Mask: rdmanl.CounterMaskPID}),
		"BindQP":               test.ErrOf(c.BindQP(rdmanl.BindQPReq{PortIndex: 1, LQPN: 2})),
		"UnbindQP":             c.UnbindQP(rdmanl.UnbindQPReq{PortIndex: 1, LQPN: 2}),
		"NewDev":               c.NewDev(rdmanl.NewDevReq{DevName: "smi0", DevType: rdmanl.DevTypeSMI}),
		"FRMRPools":            test.ErrOf(c.FRMRPools(rdmanl.FRMRPoolsReq{})),
		"SetFRMRAgingPeriod":   c.SetFRMRAgingPeriod(rdmanl.SetFRMRAgingPeriodReq{AgingPeriod: 1}),
		"SetFRMRPinnedHandles": c.SetFRMRPinnedHandles(rdmanl.SetFRMRPinnedHandlesReq{}),
		"Resources":            test.ErrOf(c.Resources(rdmanl.ResourcesReq{DevIndex: 1})),
		"GIDs":                 test.ErrOf(host.GIDs(t.Context(), "mlx5_0", 1)),
	} {
		test.ErrorIs(t, name, err, errors.ErrUnsupported)
	}
}

func TestEditedConfigStillReachesTheFake(t *testing.T) {
	s := rdmafake.SRIOV(1)
	s.Devices[0].Ports[0].NetdevCounters = map[string]uint64{"rx_prio3_pause": 4}
	k := rdmafake.New(t, s)
	// The real procfs has this process too, under another name.
	k.Device("mlx5_bond_0").AddOwner(inventory.Owner{PID: os.Getpid(), Command: "fake", Contexts: 1})
	for name, edit := range map[string]func(*inventory.Config){
		"no roots":      func(c *inventory.Config) { c.SysRoot, c.ProcRoot = "", "" },
		"Transient":     func(c *inventory.Config) { c.Transient = true },
		"AllNamespaces": func(c *inventory.Config) { c.AllNamespaces = true },
		"NetNS":         func(c *inventory.Config) { c.NetNS = k.NetNS(nil).FD() },
		"Filter": func(c *inventory.Config) {
			c.Filter, c.Omit, c.Timeout = func(name string) bool { return name != "mlx5_2" }, inventory.PartQPCounters, time.Minute
		},
	} {
		copied := *k.Config()
		edit(&copied)
		host := openHost(t, &copied)
		got := test.Must(host.Snapshot(t.Context()))(t).Devices[0]
		test.Equal(t, name, []any{got.PCI, got.Ports}, []any{s.Devices[0].PCI, s.Devices[0].Ports})
		test.Equal(t, name, test.Must(host.Owners(t.Context()))(t)[0].Owners[0].Command, "fake")
	}

	config := k.Config()
	config.SysRoot = t.TempDir()
	test.Equal(t, "PCI without sysfs", snapshotOf(t, config).Devices[0].PCI, nil)
	config.NetNS = rdmafake.New(t, nil).NetNS(nil).FD()
	test.ErrorIs(t, "another fake's namespace", test.ErrOf(inventory.Open(config)), os.ErrInvalid)
}

func TestFindByNetdev(t *testing.T) {
	k := rdmafake.New(t, rdmafake.SRIOV(1))
	k.AddDevice(inventory.Device{Name: "ib", PCI: &inventory.PCI{Address: "0000:01:00.0"}, Ports: []inventory.Port{{Subnet: &inventory.Subnet{LID: 1}, Netdev: "ib0"}}})
	k.AddNetdev("bond0", "eth0", "eth1")
	k.AddNetdev("plain")
	host := openHost(t, k.Config())
	for query, want := range map[string]string{"bond0": "mlx5_bond_0", "eth0": "mlx5_bond_0", "eth1": "mlx5_bond_0", "eth2": "mlx5_2", "ib0": "ib"} {
		test.Equal(t, query, namesOf(test.Must(host.Find(t.Context(), query))(t)), []string{want})
	}
	for _, query := range []string{"plain", "lo"} {
		test.ErrorIs(t, query, test.ErrOf(host.Find(t.Context(), query)), os.ErrNotExist)
	}
	test.Check(t, k.Conn().NewLink(rdmanl.NewLinkReq{DevName: "siw0", LinkType: "siw", NdevName: "plain"}))
	test.Equal(t, "protocol", test.Must(host.Find(t.Context(), "plain"))(t)[0].Protocol, "iw")
}

func TestCloseReleasesEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := rdmafake.New(t, rdmafake.EFA(1))
		conn, config := k.Conn(), k.Config()
		monitor := test.Must(conn.Monitor())(t)
		defer monitor.Close()
		k.Device("efa_0").Hang()
		errs := make(chan error, 2)
		go func() { errs <- test.ErrOf(conn.Port(rdmanl.PortReq{PortIndex: 1})) }()
		go func() { errs <- test.ErrOf(monitor.Receive()) }()
		synctest.Wait()
		test.Equal(t, "calls that returned early", len(errs), 0)

		k.Close()
		for _, err := range []error{<-errs, <-errs, test.ErrOf(conn.Devices()), test.ErrOf(inventory.Open(config))} {
			test.ErrorIs(t, "after Close", err, os.ErrClosed)
		}
		test.ErrorIs(t, "sysfs", test.ErrOf(os.Stat(config.SysRoot)), os.ErrNotExist)
	})
}

func TestMonitorOverflows(t *testing.T) {
	k := rdmafake.New(t, rdmafake.EFA(1))
	conn := k.Conn()
	monitor := test.Must(conn.Monitor())(t)
	defer monitor.Close()
	for i := range 1100 {
		test.Check(t, conn.Rename(rdmanl.RenameReq{DevName: fmt.Sprint("name", i)}))
	}
	for i := range 1000 {
		test.Equal(t, "name", test.Must(monitor.Receive())(t).DevName, fmt.Sprint("name", i))
	}
	test.ErrorIs(t, "after the queue", test.ErrOf(monitor.Receive()), rdmanl.ErrEventsLost)
	k.Device("name1099").Remove()
	test.Equal(t, "next event", test.Must(monitor.Receive())(t).Type, rdmanl.EventUnregister)
}

func TestIntercept(t *testing.T) {
	k := rdmafake.New(t, rdmafake.EFA(2))
	second := k.Device("efa_1")
	hook.Intercept(k, func(r hook.Request) error {
		if r.Command != nldev.CmdResGet {
			return nil
		}
		if *r.Device == second.Index() {
			second.Remove()
			return nil
		}
		return syscall.ENOMEM
	})
	devices := snapshotOf(t, k.Config()).Devices
	test.ErrorIs(t, "a refused request", devices[0].Err, syscall.ENOMEM)
	test.ErrorIs(t, "a device that went", devices[1].Err, os.ErrNotExist)
}

// Two of every three numbers are free, so the library asks for several in one send.
func TestGetsInOneSend(t *testing.T) {
	k := rdmafake.New(t, rdmafake.EFA(1))
	d := k.Device("efa_0")
	var releases []func()
	for range 600 {
		d.AddOwner(inventory.Owner{Module: "lasting", QPs: 1})
		releases = append(releases, d.AddOwner(inventory.Owner{Module: "gone", QPs: 2}))
	}
	for _, release := range releases {
		release()
	}
	requests := map[bool]int{}
	hook.Intercept(k, func(r hook.Request) error {
		requests[r.Dump]++
		return nil
	})
	test.Check(t, test.ErrOf(k.Conn().QPs(rdmanl.QPReq{DevIndex: d.Index()})))
	test.Equal(t, "dumps and gets", requests, map[bool]int{true: 1, false: 2})
}

// TestConcurrentUse swaps names under a reader, which must never get another device's data.
func TestConcurrentUse(t *testing.T) {
	s := rdmafake.GPUNode(3)
	k := rdmafake.New(t, s)
	host, conn, first := openHost(t, k.Config()), k.Conn(), k.Device("mlx5_0")
	var changes sync.WaitGroup
	const rounds = 30
	for _, change := range []func(){
		func() { first.AdvanceCounter(1, "port_xmit_data", 1) },
		func() { first.AdvanceCounter(1, "port_xmit_data", 1) },
		func() { first.AddOwner(inventory.Owner{PID: 9, Command: "a", QPs: 700})() },
		func() { k.AddDevice(rdmafake.GPUNode(4).Devices[3]).Remove() },
		func() {
			for i, name := range []string{"x", "mlx5_1", "mlx5_2", "x", "mlx5_1", "mlx5_2"} {
				test.ErrorIs(t, "rename", conn.Rename(rdmanl.RenameReq{DevIndex: uint32(1 + i%2), DevName: name}), nil)
			}
		},
	} {
		changes.Go(func() {
			for range rounds {
				change()
			}
		})
	}
	defer changes.Wait()
	for range rounds {
		got, err := host.Snapshot(t.Context())
		if errors.Is(err, rdmanl.ErrIncomplete) {
			continue
		}
		test.Check(t, err)
		for _, d := range got.Devices[:3] {
			if d.Err == nil {
				test.Equal(t, "PCI", d.PCI, s.Devices[d.Index].PCI)
				test.Equal(t, "standard counters", len(d.Ports[0].StandardCounters), 21)
			}
		}
	}
	changes.Wait()
	test.Equal(t, "bytes sent", *test.Must(host.Snapshot(t.Context()))(t).Devices[0].Ports[0].Traffic.TxBytes, 2*rounds*4)
}

func TestWithoutATestNonsensePanics(t *testing.T) {
	defer func() { test.Contains(t, fmt.Sprint(recover()), "Devices[0].Name") }()
	rdmafake.New(nil, &inventory.Snapshot{Devices: make([]inventory.Device, 1)})
}
