//go:build unix

package exporter

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/hook"
	"github.com/rdmanl/rdmanl/internal/nldev"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

const (
	problems     = "rdma_problem{"
	symbolErrors = `rdma_problem{counter="symbol_error",device="mlx5_0",kind="link_errors",pci_address="0000:18:00.0",port="1",severity="critical"} 1`
)

func TestAProblemLastsAndAnEventIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const inInit = `rdma_problem{device="mlx5_1",kind="no_subnet_manager",pci_address="0000:20:00.0",port="1",severity="critical"} 1`
		var log bytes.Buffer
		k := rdmafake.New(t, rdmafake.GPUNode(2))
		c := collectorOf(t, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, k)
		expect(t, c, "rdma_(problem|unchecked)", `rdma_problems{severity="critical"} 0`, `rdma_problems{severity="warning"} 0`)

		k.Device("mlx5_0").AdvanceCounter(1, "symbol_error", 2000)
		k.Device("mlx5_1").SetPortState(1, rdmanl.PortStateInit)
		for range 2 {
			expect(t, c, "rdma_problem", inInit, symbolErrors, `rdma_problems{severity="critical"} 2`, `rdma_problems{severity="warning"} 0`)
		}
		k.Device("mlx5_1").SetPortState(1, rdmanl.PortStateActive)
		time.Sleep(14 * time.Minute)
		expect(t, c, problems, symbolErrors)
		time.Sleep(time.Minute)
		expect(t, c, problems)
		test.Equal(t, "problems in the log", strings.Count(log.String(), "Problem found"), 2)
	})
}

func TestProblemsWithEqualLabelsShareASeries(t *testing.T) {
	host := rdmafake.GPUNode(1)
	port := &host.Devices[0].Ports[0]
	port.Counters["symbol_error"] = 0 // beside the standard counter of that name
	c := collectorOf(t, Config{}, rdmafake.New(t, host))
	expect(t, c, problems)
	port.Counters["symbol_error"], port.StandardCounters["symbol_error"] = 50000, 50000
	replaceHost(t, c, rdmafake.New(t, host))
	expect(t, c, problems, symbolErrors)
}

func TestNoVerdictWithoutAList(t *testing.T) {
	k := hostWith(t)
	c := collectorOf(t, Config{}, k)
	failEveryRequest(k, syscall.EMFILE)
	expect(t, c, "rdma_problem")
	failEveryRequest(k, syscall.EOPNOTSUPP)
	expect(t, c, "rdma_problem", `rdma_problem{kind="no_device",severity="critical"} 1`,
		`rdma_problems{severity="critical"} 1`, `rdma_problems{severity="warning"} 0`)
}

// Wherever a scrape is cut short, the next whole one finds the errors that came before it, and nothing else.
func TestScrapesThatAreCutShortLeaveTheMemory(t *testing.T) {
	for _, cancels := range []bool{false, true} {
		for last, cut := int64(1), true; cut; last++ {
			synctest.Test(t, func(t *testing.T) {
				k := rdmafake.New(t, rdmafake.GPUNode(2))
				c := collectorOf(t, Config{}, k)
				expect(t, c, problems)
				k.Device("mlx5_0").AdvanceCounter(1, "symbol_error", 2000)
				time.Sleep(costlyInterval)

				ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
				defer cancel()
				var requests atomic.Int64
				hook.Intercept(k, func(hook.Request) error {
					if requests.Add(1) == last {
						if cancels {
							cancel()
						}
						time.Sleep(2 * time.Millisecond)
					}
					return nil
				})
				series(t, c.WithContext(ctx), "")
				cut = requests.Load() >= last
				failEveryRequest(k, nil)
				time.Sleep(time.Second)
				expect(t, c, "rdma_(problem{|unchecked)", symbolErrors)
			})
		}
	}
}

// Compared with the later scrape, the slow one would show counters that have wrapped, and a card that has gone.
func TestAScrapeThatIsOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := rdmafake.GPUNode(2)
		late := host.Devices[1]
		host.Devices = host.Devices[:1]
		k := rdmafake.New(t, host)
		c := collectorOf(t, Config{}, k)
		expect(t, c, problems)

		var delayed atomic.Bool
		hook.Intercept(k, func(r hook.Request) error {
			if r.Command == nldev.CmdPortGet && !delayed.Swap(true) {
				time.Sleep(time.Second)
			}
			return nil
		})
		slow := make(chan []string)
		go func() { slow <- series(t, c, problems) }()
		synctest.Wait()
		k.Device("mlx5_0").AdvanceCounter(1, "packet_seq_err", 1)
		k.AddDevice(late)
		expect(t, c, problems)
		test.Equal(t, "problems of the slow scrape", <-slow, nil)
		expect(t, c, problems)
	})
}

func TestCostlyPartsAreReadNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := rdmafake.New(t, rdmafake.GPUNode(2))
		c := collectorOf(t, Config{}, k)
		reads := func(when string, want bool) {
			t.Helper()
			before := c.costly.last.Load()
			series(t, c, "")
			test.Equal(t, "read "+when, c.costly.last.Load() != before, want)
		}
		reads("at first", true)
		time.Sleep(costlyInterval - time.Second)
		k.Device("mlx5_0").AdvanceCounter(1, "port_xmit_data", 1)
		reads("within the interval", false)
		time.Sleep(time.Second)
		reads("after it", true)
		k.Device("mlx5_0").SetPortState(1, rdmanl.PortStateDown)
		reads("when a port changes", true)
		k.Device("mlx5_1").Remove()
		reads("when a device goes", true)
		reads("again", false)
	})
}

// The test adapter's cards cannot play these hosts, so the paths and functions are built by hand.
func TestProblemsInTheCostlyParts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := rdmafake.GPUNode(3)
		host.Parts, host.BootID, host.InitialNetNS = health.Parts, "boot", true
		for i, d := range host.Devices {
			d.PCI.LinkSpeed = 16e9 // A Gen5 card in a Gen4 slot is healthy.
			hop := func(address string, maxSpeed uint64) inventory.PCIeHop {
				return inventory.PCIeHop{Address: address, LinkSpeed: 16e9, MaxLinkSpeed: maxSpeed, LinkWidth: 16, MaxLinkWidth: 16, AER: &inventory.AER{}}
			}
			bridge := func(bus int) string { return fmt.Sprintf("0000:%x%d:00.0", 10+i, bus) }
			d.PCI.Path = &inventory.PCIePath{Root: fmt.Sprintf("pci0000:%x0", 10+i), Hops: []inventory.PCIeHop{
				hop(bridge(0), 16e9), hop(bridge(1), 16e9), hop(bridge(2), 16e9), hop(d.PCI.Address, 32e9),
			}}
			host.Functions = append(host.Functions, inventory.Function{PCI: *d.PCI, HasDevice: true})
		}
		c := collectorOf(t, Config{}, rdmafake.New(t, host))
		const pattern = "rdma_(problem{|unchecked|pci_function.* 0)"
		expect(t, c, pattern)

		above := host.Devices[0].PCI.Path.Hops
		above[0].LinkWidth, above[1].LinkWidth = 4, 4
		host.Devices[1].PCI.Path.Hops[3].AER.Correctable = 500
		host.Devices[2].Firmware = "28.1.1"
		host.Functions = append(host.Functions, inventory.Function{PCI: inventory.PCI{Address: "0000:f0:00.0", VendorID: "15b3", DeviceID: "1021"}})
		replaceHost(t, c, rdmafake.New(t, host))
		time.Sleep(costlyInterval)
		for range 2 { // The second scrape does not read them.
			expect(t, c, pattern,
				`rdma_pci_function_has_device{pci_address="0000:f0:00.0"} 0`,
				`rdma_problem{kind="card_without_device",pci_address="0000:f0:00.0",severity="critical"} 1`,
				`rdma_problem{device="mlx5_0",kind="pcie_degraded",pci_address="0000:a1:00.0",severity="critical"} 1`,
				`rdma_problem{device="mlx5_1",kind="pcie_errors",pci_address="0000:20:00.0",severity="warning"} 1`,
				`rdma_problem{device="mlx5_2",kind="firmware_differs",pci_address="0000:28:00.0",severity="warning"} 1`)
		}
	})
}

func TestABridgeThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := rdmafake.GPUNode(1)
		host.Parts = health.Parts
		host.Devices[0].Unread = []inventory.Unread{{Part: inventory.PartPCIePath, Kind: inventory.UnreadHung, Err: os.ErrDeadlineExceeded}}
		expect(t, collectorOf(t, Config{Inventory: inventory.Config{Timeout: time.Second}}, rdmafake.New(t, host)), "rdma_(problem{|device_scrape_success)",
			`rdma_device_scrape_success{collector="devices",device="mlx5_0"} 1`,
			`rdma_problem{device="mlx5_0",kind="device_hung",pci_address="0000:18:00.0",severity="critical"} 1`)
	})
}

func TestAListThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, answer := rdmafake.New(t, rdmafake.GPUNode(1)), make(chan struct{})
		defer close(answer)
		c := collectorOf(t, Config{Inventory: inventory.Config{Timeout: time.Second}}, k)
		hook.Intercept(k, func(hook.Request) error { <-answer; return nil })
		expect(t, c, "rdma_problem", `rdma_problem{kind="device_hung",severity="critical"} 1`)
	})
}

func TestMissingNodes(t *testing.T) {
	const pattern = "rdma_(problem{|unchecked)"
	host := rdmafake.GPUNode(1)
	nodes := host.Devices[0].Nodes
	nodes[0].Missing = true
	expect(t, collectorOf(t, Config{}, rdmafake.New(t, host)), pattern,
		`rdma_problem{device="mlx5_0",kind="dev_node_missing",pci_address="0000:18:00.0",severity="warning"} 1`)
	for i := range nodes {
		nodes[i].Missing = true
	}
	expect(t, collectorOf(t, Config{}, rdmafake.New(t, host)), pattern, `rdma_unchecked{kind="dev_node_missing",severity="warning"} 1`)
}

func TestOmittedPartsAreNotReadForTheVerdict(t *testing.T) {
	for omit, want := range map[inventory.Part]inventory.Part{
		inventory.PartStandardCounters: costlyParts | inventory.PartPCI | inventory.PartLink,
		inventory.PartSysfs:            inventory.PartHost,
		inventory.PartPCI | inventory.PartLink | inventory.PartNodes: inventory.PartFunctions | inventory.PartHost,
	} {
		config := Config{Inventory: *rdmafake.New(t, rdmafake.GPUNode(1)).Config()}
		config.Inventory.Omit, config.Inventory.Timeout, config.Timeout = omit, test.WaitLimit, test.WaitLimit
		c := test.Must(NewCollector(&config))(t)
		expect(t, c, problems)
		test.Equal(t, "parts without "+omit.String(), c.costly.last.Load().Parts, want)
		test.Check(t, c.Close())
	}
}
