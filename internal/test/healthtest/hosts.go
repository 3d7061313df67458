//go:build linux

package healthtest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/adaptertest"
	"github.com/rdmanl/rdmanl/internal/test/guest"
	"github.com/rdmanl/rdmanl/rdmatest"
)

// A host has several faults where they do not bear on each other, because each reading costs a guest's time.
var hosts = []struct {
	name  string
	setUp func(*testing.T) Scene
}{
	{"no device", func(*testing.T) Scene {
		return wants(Finding{Kind: health.NoDevice, Severity: health.Critical})
	}},
	{"no subnet manager", func(t *testing.T) Scene {
		initial, armed := infiniBand(t), infiniBand(t)
		initial.SetPortState(t, 1, rdmanl.PortStateInit)
		armed.SetPortState(t, 1, rdmanl.PortStateArmed)
		return wants(critical(health.NoSubnetManager, initial), critical(health.NoSubnetManager, armed))
	}},
	{"ports down", func(t *testing.T) Scene {
		infiniBand(t)
		neverUp, used := infiniBand(t), adaptertest.NewCard(t, rdmatest.EFA)
		used.SetCounter(t, 1, "tx_bytes", 1e9)
		neverUp.SetPortState(t, 1, rdmanl.PortStateDown)
		used.SetPortState(t, 1, rdmanl.PortStateDown)
		return wants(critical(health.PortDown, neverUp), critical(health.PortDown, used))
	}},
	{"slower links", func(t *testing.T) Scene {
		infiniBand(t)
		slower, narrower := infiniBand(t), infiniBand(t)
		slower.SetLink(t, 1, adaptertest.Width4X, adaptertest.HDR)
		narrower.SetLink(t, 1, adaptertest.Width2X, adaptertest.NDR)
		return wants(critical(health.LinkSlower, slower), critical(health.LinkSlower, narrower))
	}},
	{"a bond has lost a member", func(t *testing.T) Scene {
		c := bond(t)
		guest.IP(t, "link set "+c.Netdevs[1]+" down")
		return wants(critical(health.BondMemberDown, c))
	}},
	{"a device hangs beside another fault", func(t *testing.T) Scene {
		hung, other := infiniBand(t), infiniBand(t)
		other.SetPortState(t, 1, rdmanl.PortStateInit)
		hung.Inject(t, adaptertest.BlockGetStats, 1)
		return wants(critical(health.DeviceHung, hung), critical(health.NoSubnetManager, other))
	}},
	{"a device has gone", func(t *testing.T) Scene {
		infiniBand(t)
		c := infiniBand(t)
		return after(func() { c.Remove(t) }, critical(health.DeviceMissing, c))
	}},
	{"a device comes back and a link flaps", func(t *testing.T) Scene {
		flapping, restarted := infiniBand(t), infiniBand(t)
		return after(func() {
			flapping.SetCounter(t, 1, "link_downed", 5)
			restarted.Remove(t)
			infiniBand(t) // It gets the same address and name.
		}, warning(health.LinkFlapping, flapping), warning(health.DeviceRestarted, restarted))
	}},
	{"cards without a device", func(t *testing.T) (s Scene) {
		infiniBand(t)
		for _, binding := range []adaptertest.Binding{adaptertest.NoDriver, adaptertest.OwnDriver} {
			address := adaptertest.NewBareCard(t, rdmatest.MLX5InfiniBand, binding)
			s.Want = append(s.Want, Finding{Kind: health.CardWithoutDevice, Severity: health.Critical, PCIAddress: address})
		}
		return s
	}},
	{"no uverbs device", func(t *testing.T) Scene {
		c := &adaptertest.Card{Card: &rdmatest.Card{Name: adaptertest.New(t).Name}} // Its second port is always ARMED.
		return wants(critical(health.NoUverbs, c), critical(health.NoSubnetManager, c))
	}},
	{"no node, no usable GID and a full table", func(t *testing.T) Scene {
		noNode, noGID, full := infiniBand(t), adaptertest.NewCard(t, adaptertest.Ionic), adaptertest.NewCard(t, adaptertest.ERDMA)
		node := test.Must(filepath.Glob("/sys/class/infiniband/" + noNode.Name + "/device/infiniband_verbs/*"))(t)[0]
		test.Check(t, os.Remove("/dev/infiniband/"+filepath.Base(node)))
		guest.IP(t, "address flush dev "+noGID.Netdev)
		var commands []string
		for i := range 16 {
			commands = append(commands, fmt.Sprintf("address add 198.51.100.%d/32 dev %s", i+1, full.Netdev))
		}
		guest.IP(t, commands...)
		waitForGID(t, full, 15)
		return wants(warning(health.DevNodeMissing, noNode), warning(health.NoUsableGID, noGID), warning(health.GIDTableFull, full))
	}},
	{"PCIe links are degraded", func(t *testing.T) Scene {
		narrow, slow := infiniBand(t), adaptertest.NewCardIn(t, rdmatest.MLX5InfiniBand, adaptertest.Slot{Switch: true})
		narrow.SetPCIeLink(t, 5, 4)
		slow.SetSlotLink(t, 1, 16)
		enough := adaptertest.NewCard(t, rdmatest.EFA)
		enough.SetPCIeLink(t, 4, 16)
		return wants(at(narrow.PCIAddress, critical(health.PCIeDegraded, narrow)), at(slow.Bridges(t)[1], critical(health.PCIeDegraded, slow)),
			warning(health.PCIeDegraded, enough))
	}},
	{"AER errors rise", func(t *testing.T) Scene {
		c := infiniBand(t)
		rootPort := c.Bridges(t)[0]
		return after(func() { adaptertest.SetAER(t, rootPort, 5000, 1, 0) }, at(rootPort, warning(health.PCIeErrors, c)))
	}},
	{"faults rise and a counter has stopped", func(t *testing.T) Scene {
		noisy, stopped := infiniBand(t), infiniBand(t)
		stopped.SetCounter(t, 1, "link_error_recovery", 255)
		return after(func() { noisy.SetCounter(t, 1, "symbol_error", 2000) },
			critical(health.LinkErrors, noisy), warning(health.CounterStopped, stopped))
	}},
	{"a resource is near its limit", func(t *testing.T) Scene {
		c := infiniBand(t)
		c.AddProcess(t, adaptertest.Process{PDs: 120_000}) // of 131,072
		return wants(warning(health.ResourceNearLimit, c))
	}},
	{"like cards differ in firmware", func(t *testing.T) Scene {
		// A model has one firmware, so another model is made to look like two cards that have no board ID.
		for range 2 {
			overlay(t, "/sys/class/infiniband/"+roce(t).Name+"/board_id", "")
		}
		odd := address(t, adaptertest.NewCard(t, adaptertest.ManyCounters))
		overlay(t, "/sys/bus/pci/devices/"+odd.PCIAddress+"/vendor", "0x15b3")
		overlay(t, "/sys/bus/pci/devices/"+odd.PCIAddress+"/device", "0x1021")
		return wants(warning(health.FirmwareDiffers, odd))
	}},
	{"like cards differ in MTU", func(t *testing.T) Scene {
		a, b, small := roce(t), roce(t), roce(t)
		guest.IP(t, "link set "+a.Netdev+" mtu 9000", "link set "+b.Netdev+" mtu 9000")
		return wants(warning(health.MTUDiffers, small))
	}},
	{"a netdev was set down", func(t *testing.T) Scene {
		roce(t)
		c := roce(t)
		c.SetCounter(t, 1, "port_xmit_data", 1e9)
		guest.IP(t, "link set "+c.Netdev+" down")
		return wants(warning(health.NetdevDown, c))
	}},

	{"idle VFs and a spare card", func(t *testing.T) Scene {
		c := roce(t)
		c.AddVF(t)
		c.AddVF(t)
		adaptertest.NewCard(t, adaptertest.Ionic).SetPortState(t, 1, rdmanl.PortStateDown)
		return Scene{}
	}},
	{"a representor is down", func(t *testing.T) Scene {
		c := adaptertest.NewCard(t, adaptertest.MLX5Switchdev)
		c.SetCounter(t, 1, "port_xmit_data", 1e9)
		guest.IP(t, "link set "+c.Netdevs[1]+" down")
		return Scene{}
	}},
	{"second ports were never cabled", func(t *testing.T) Scene {
		for range 2 {
			c := adaptertest.NewCard(t, adaptertest.MLX5FourUplinks)
			for _, uplink := range []uint32{6, 9, 12} {
				c.SetPortState(t, uplink, rdmanl.PortStateDown)
			}
		}
		return Scene{}
	}},
	{"slower slots, old AER errors and a card for a virtual machine", func(t *testing.T) Scene {
		infiniBand(t)
		c := adaptertest.NewCardIn(t, rdmatest.MLX5InfiniBand, adaptertest.Slot{Generation: 4})
		adaptertest.SetAER(t, c.PCIAddress, 5000, 0, 0)
		adaptertest.NewBareCard(t, rdmatest.MLX5InfiniBand, adaptertest.VFIO)
		return after(func() {})
	}},
	{"a whole bond", func(t *testing.T) Scene {
		bond(t)
		return Scene{}
	}},
	{"a card is in a pod", func(t *testing.T) Scene {
		rdmatest.ExclusiveMode(t)
		pod := guest.NewPod(t)
		infiniBand(t)
		c := infiniBand(t)
		return after(func() { guest.Move(t, c.Index, pod.NetNS, "") })
	}},
	{"another model, congestion, retransmissions and flushes", func(t *testing.T) Scene {
		infiniBand(t)
		address(t, adaptertest.NewCard(t, adaptertest.ManyCounters))
		c := infiniBand(t)
		c.SetCounter(t, 1, "symbol_error", 2000)
		return after(func() {
			c.SetCounter(t, 1, "port_xmit_wait", 1<<32-1)
			for name, value := range map[string]uint64{"local_ack_timeout_err": 5, "packet_seq_err": 5, "req_cqe_error": 1e6, "req_cqe_flush_error": 1e6} {
				c.SetCounter(t, 1, name, value)
			}
		})
	}},
	{"the management card is left out", func(t *testing.T) Scene {
		infiniBand(t)
		c := infiniBand(t)
		return Scene{Exclude: []string{c.Name}, Change: func() { c.SetCounter(t, 1, "symbol_error", 2000) }}
	}},
}

func wants(findings ...Finding) Scene { return Scene{Want: findings} }

func after(change func(), findings ...Finding) Scene { return Scene{Change: change, Want: findings} }

func critical(kind health.Kind, c *adaptertest.Card) Finding {
	return Finding{Kind: kind, Severity: health.Critical, Device: c.Name}
}

func warning(kind health.Kind, c *adaptertest.Card) Finding {
	return Finding{Kind: kind, Severity: health.Warning, Device: c.Name}
}

func at(address string, f Finding) Finding {
	f.PCIAddress = address
	return f
}

// overlay gives a file of sysfs another line until the test ends.
func overlay(t *testing.T, path, line string) {
	file := filepath.Join(t.TempDir(), "overlay")
	test.Check(t, os.WriteFile(file, []byte(line+"\n"), 0o644), syscall.Mount(file, path, "", syscall.MS_BIND, ""))
	t.Cleanup(func() { test.Check(t, syscall.Unmount(path, 0)) })
}

func infiniBand(t *testing.T) *adaptertest.Card {
	return adaptertest.NewCard(t, rdmatest.MLX5InfiniBand)
}

func roce(t *testing.T) *adaptertest.Card {
	return address(t, adaptertest.NewCard(t, rdmatest.MLX5RoCE))
}

func bond(t *testing.T) *adaptertest.Card {
	return address(t, adaptertest.NewCard(t, adaptertest.MLX5Bond))
}

// address gives a RoCE card an IP address, and waits for the kernel to make a GID of it.
func address(t *testing.T, c *adaptertest.Card) *adaptertest.Card {
	guest.IP(t, "address add 192.0.2.1/32 dev "+cmp.Or(c.Bond, c.Netdev))
	test.Eventually(t, "the address's GID", func() bool {
		for i := range 8 {
			if strings.HasSuffix(gid(t, c, i), "ffff:c000:0201") {
				return true
			}
		}
		return false
	})
	return c
}

func waitForGID(t *testing.T, c *adaptertest.Card, index int) {
	test.Eventually(t, "the slot to fill", func() bool { return strings.Trim(gid(t, c, index), "0:") != "" })
}

func gid(t *testing.T, c *adaptertest.Card, index int) string {
	return strings.TrimSpace(string(test.Must(os.ReadFile(fmt.Sprintf("/sys/class/infiniband/%s/ports/1/gids/%d", c.Name, index)))(t)))
}
