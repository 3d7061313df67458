package health_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// The hosts in these tests are built by hand. Package healthtest has imitated cards on real kernels.

type host struct{ *inventory.Snapshot }

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ptr[T any](v T) *T { return &v }

// ibHost has n like InfiniBand cards, each in a slot that is as fast as itself.
func ibHost(n int) host {
	h := host{&inventory.Snapshot{Time: noon, Parts: health.Parts, BootID: "first", InitialNetNS: true}}
	for i := range n {
		h.addCard(fmt.Sprintf("0000:%02x:00.0", 0x10+i))
	}
	return h
}

func roceHost(n int) host {
	h := ibHost(n)
	for i := range n {
		h.Devices[i].Protocol = "roce"
		p := h.port(i)
		p.LinkLayer, p.Subnet, p.Netdev, p.NetdevUp, p.CarrierUps, p.MTU = inventory.LinkLayerEthernet, nil, fmt.Sprint("eth", i), ptr(true), 1, 4096
		p.GIDTable = &inventory.GIDTable{Size: 255, Usable: true}
	}
	return h
}

func (h host) addCard(address string) *inventory.Device {
	d, i := rdmafake.GPUNode(1).Devices[0], len(h.Devices)
	d.Index, d.Name, d.NodeGUID, d.PCI.Address = uint32(i), fmt.Sprint("mlx5_", i), rdmanl.GUID(0x100+i), address
	h.Functions = append(h.Functions, inventory.Function{PCI: *d.PCI, HasDevice: true})
	d.PCI.Path = &inventory.PCIePath{Hops: []inventory.PCIeHop{hop(fmt.Sprintf("0000:00:%02x.0", i)), hop(address)}}
	h.Devices = append(h.Devices, d)
	return &h.Devices[i]
}

func hop(address string) inventory.PCIeHop {
	return inventory.PCIeHop{Address: address, LinkSpeed: 32e9, MaxLinkSpeed: 32e9, LinkWidth: 16, MaxLinkWidth: 16, AER: &inventory.AER{}}
}

// addVF adds an idle VF of the first card, which is down.
func (h host) addVF() *inventory.Device {
	d := h.addCard(fmt.Sprintf("0000:10:01.%d", len(h.Devices)))
	h.Functions = h.Functions[:len(h.Functions)-1]
	d.PCI.VF, d.PCI.PFAddress, d.Ports[0].State, d.Ports[0].Rate = true, "0000:10:00.0", rdmanl.PortStateDown, nil
	return d
}

// addSecondPorts gives each card a second function, which is down from the card number active on.
func (h host) addSecondPorts(active int) {
	for i, d := range h.Devices {
		h.addCard(strings.TrimSuffix(d.PCI.Address, "0") + "1")
		if i >= active {
			h.down(len(h.Devices) - 1)
		}
	}
}

func (h host) port(i int) *inventory.Port { return &h.Devices[i].Ports[0] }

func (h host) down(i int) {
	h.port(i).State, h.port(i).Rate, h.port(i).Width = rdmanl.PortStateDown, nil, 0
}

func (h host) setDown(i int) {
	h.down(i)
	h.port(i).NetdevUp = ptr(false)
}

func (h host) setPCIe(i int, speed uint64, width int) {
	pci := h.Devices[i].PCI
	own := &pci.Path.Hops[len(pci.Path.Hops)-1]
	pci.LinkSpeed, pci.LinkWidth, own.LinkSpeed, own.LinkWidth = speed, width, speed, width
}

func (h host) hideSlots() {
	for _, d := range h.Devices {
		d.PCI.Path.Hops = d.PCI.Path.Hops[1:]
	}
}

func (h host) bond(i int, up ...bool) {
	h.port(i).Bond = &inventory.Bond{Name: fmt.Sprint("bond", i)}
	for n, isUp := range up {
		h.port(i).Bond.Members = append(h.port(i).Bond.Members, inventory.BondMember{Name: fmt.Sprint("member", n), Up: isUp})
	}
}

// dropDevice leaves the card on the bus, and unplug does not.
func (h host) dropDevice(i int, driver string) {
	h.Devices = slices.Delete(h.Devices, i, i+1)
	h.Functions[i].HasDevice, h.Functions[i].PCI.Driver = false, driver
}

func (h host) unplug(i int) {
	h.Devices, h.Functions = slices.Delete(h.Devices, i, i+1), slices.Delete(h.Functions, i, i+1)
}

func (h host) lend(i int) {
	h.Exclusive, h.Elsewhere = true, append(h.Elsewhere, h.Devices[i].Name)
	h.Devices = slices.Delete(h.Devices, i, i+1)
}

func (h host) hide(i int, part inventory.Part) {
	h.Devices[i].Unread = append(h.Devices[i].Unread, inventory.Unread{Part: part, Kind: inventory.UnreadHidden, Err: errors.ErrUnsupported})
}

func (h host) hang(i int) {
	d := &h.Devices[i]
	*d = inventory.Device{Index: d.Index, Name: d.Name, NodeGUID: d.NodeGUID, Err: os.ErrDeadlineExceeded}
	d.Unread = []inventory.Unread{{Part: health.Parts, Kind: inventory.UnreadHung, Err: d.Err}}
}

func (h host) clone(t testing.TB) host {
	var s inventory.Snapshot
	test.Check(t, json.Unmarshal(test.Must(json.Marshal(h.Snapshot))(t), &s))
	return host{&s}
}

// summary gives the verdict, and then each problem without its message.
func summary(r health.Report) string {
	text := string(r.Verdict())
	for _, p := range r.Problems {
		text += fmt.Sprintf(", %s %s %s", p.Severity, p.Kind, cmp.Or(p.Device, p.PCIAddress, "host"))
	}
	return text
}
