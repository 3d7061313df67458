//go:build linux

package inventory_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// The sysfs trees in this file are built by hand.

// addFunction adds a function at a path below devices, and returns its directory.
func addFunction(sys filetree.Tree, below string, pairs ...string) string {
	sys.Put("devices/"+below, pairs...)
	sys.Put("bus/pci/devices", filepath.Base(below), "-> ../../../devices/"+below)
	return "devices/" + below
}

// cardsBelow returns a Host that reads one part of a card at each path.
func cardsBelow(t *testing.T, config inventory.Config, part inventory.Part, paths ...string) (*inventory.Host, filetree.Tree) {
	sys := filetree.New(t)
	var cards []inventory.Device
	for i, below := range paths {
		cards = append(cards, roce(uint32(i), fmt.Sprint("mlx5_", i), ""))
		addCard(sys, below, cards[i])
		for ; strings.Contains(below, "/"); below = filepath.Dir(below) {
			if sysfs.IsPCIAddress(filepath.Base(below)) {
				addFunction(sys, below, "current_link_width", "16")
			}
		}
	}
	config.SysRoot = sys.Root
	h, _ := fakeHost(t, config, cards...)
	return h.WithParts(part | inventory.PartLink), sys
}

func pathText(d inventory.Device) string {
	if d.PCI.Path == nil {
		return ""
	}
	text := d.PCI.Path.Root
	for _, hop := range d.PCI.Path.Hops {
		text += "/" + hop.Address
	}
	return text
}

func TestHandBuiltPathStartsAtTheNearestHostBridge(t *testing.T) {
	const vmd, hyperV = "pci10000:e0/10000:e0:06.0/10000:e1:00.0", "pci0101:00/0101:00:00.0"
	h, _ := cardsBelow(t, inventory.Config{}, inventory.PartPCIePath,
		"pci0000:00/0000:00:0e.0/"+vmd, "LNXSYSTM:00/LNXSYBUS:00/ACPI0004:00/VMBUS:00/00000041-0001-0000-3130-444532304235/"+hyperV)
	devices := snapshot(t, h)
	test.Equal(t, "paths", []string{pathText(devices[0]), pathText(devices[1])}, []string{vmd, hyperV})
}

func TestHandBuiltBadHopIsUnread(t *testing.T) {
	for file, content := range map[string]string{"current_link_speed": filetree.FailsEINVAL, "aer_dev_correctable": "RxErr 5"} {
		h, sys := cardsBelow(t, inventory.Config{}, inventory.PartPCIePath, pfPath)
		sys.Put("devices/"+filepath.Dir(pfPath), file, content)
		d := snapshot(t, h)[0]
		test.Equal(t, "kind", d.UnreadOf(inventory.PartPCIePath, 0).Kind, inventory.UnreadFailed)
		test.Equal(t, "what was read", []any{pathText(d), d.PCI.Path.Hops[0].AER == nil}, []any{pfPath, true})
	}
}

// A FIFO blocks whoever opens it, as a broken link can.
func TestHandBuiltHungBridgeCostsOnlyTheCardsBelow(t *testing.T) {
	const other = "pci0000:3a/0000:3a:01.0/0000:3c:00.0"
	h, sys := cardsBelow(t, inventory.Config{Timeout: time.Second}, inventory.PartPCIePath, pfPath, filepath.Dir(pfPath)+"/0000:3b:00.1", other)
	fifo := filepath.Join(sys.Root, "devices", filepath.Dir(pfPath), "current_link_speed")
	test.Check(t, syscall.Mkfifo(fifo, 0o600))
	defer func() { test.Check(t, test.Must(os.OpenFile(fifo, os.O_RDWR, 0))(t).Close()) }()
	devices := snapshot(t, h)
	for _, d := range devices[:2] {
		test.Equal(t, "unread", []any{len(d.Unread), d.UnreadOf(inventory.PartPCIePath, 0).Kind}, []any{1, inventory.UnreadHung})
		test.Equal(t, "state", d.Ports[0].State, rdmanl.PortStateActive)
	}
	test.Check(t, devices[2].Err)
	test.Equal(t, "the other path", pathText(devices[2]), other)
}

func TestHandBuiltFunctions(t *testing.T) {
	h, sys := cardsBelow(t, inventory.Config{}, inventory.PartFunctions)
	var want []string
	for i, c := range []struct {
		what, vendor, device, class, with string
		listed                            bool
	}{
		{"ConnectX-7", "15b3", "1021", "020000", "", true},
		{"ConnectX-7 in flash recovery", "15b3", "0218", "058000", "", true},
		{"BlueField-3 with only a sub-function's device", "15b3", "a2dc", "020000", "mlx5_core.sf.2/infiniband/x", true},
		{"an InfiniBand VF in a virtual machine", "15b3", "101e", "020700", "", true},
		{"Omni-Path", "8086", "24f0", "020800", "", true},
		{"an unknown card with a device", "abcd", "0001", "120000", "infiniband/x", true},
		{"usNIC", "1137", "0043", "020000", "infiniband/x", true},
		{"another vNIC", "1137", "0043", "020000", "", false},
		{"an Ethernet VF in a virtual machine", "15b3", "1016", "020000", "", false},
		{"a VF", "15b3", "101e", "020700", "physfn", false},
		{"Spectrum", "15b3", "cb84", "020000", "", false},
		{"Quantum", "15b3", "d2f0", "020700", "", false},
		{"Data Direct", "15b3", "2100", "080100", "", false},
		{"a bridge", "15b3", "1979", "060400", "", false},
		{"E810", "8086", "1592", "020000", "", false},
	} {
		address := fmt.Sprintf("%04x:00:00.0", 0xfffe+i)
		dir := addFunction(sys, "pci0000:00/"+address, "vendor", "0x"+c.vendor, "device", "0x"+c.device, "class", "0x"+c.class,
			"current_link_speed", filetree.FailsEIO, "uevent", filetree.FailsEIO)
		if c.with != "" {
			sys.Put(dir, c.with, "")
		}
		if c.listed {
			want = append(want, fmt.Sprintln(address, c.with == "infiniband/x"))
		}
	}
	read := func() (functions []string, unread []inventory.Unread) {
		s := test.Must(h.Snapshot(t.Context()))(t)
		for _, f := range s.Functions {
			functions = append(functions, fmt.Sprintln(f.PCI.Address, f.HasDevice))
		}
		return functions, s.Unread
	}
	got, unread := read()
	test.Equal(t, "functions, and unread", []any{got, len(unread)}, []any{want, 0})

	addFunction(sys, "pci0000:00/0000:00:01.0", "class", filetree.FailsEIO)
	got, unread = read()
	test.Equal(t, "beside one that fails", []any{got, unread[0].Part, unread[0].Kind}, []any{want, inventory.PartFunctions, inventory.UnreadFailed})
}

// The tree lacks the function's directory infiniband, as if the device had gone after it was read.
func TestHandBuiltFunctionOfAListedDeviceHasIt(t *testing.T) {
	k := rdmafake.New(t, rdmafake.GPUNode(1))
	test.Check(t, os.Remove(k.Config().SysRoot+"/bus/pci/devices/0000:18:00.0/infiniband"))
	s := test.Must(openFake(t, k, inventory.Config{}).WithParts(inventory.PartFunctions | inventory.PartPCI).Snapshot(t.Context()))(t)
	test.Equal(t, "has a device", s.Functions[0].HasDevice, true)
}

func TestHandBuiltPCIPartsAreHiddenWithoutTheBus(t *testing.T) {
	h, _ := mellanox(t, inventory.Config{})
	s := test.Must(h.WithParts(inventory.PartFunctions | inventory.PartPCIePath | inventory.PartSRIOV).Snapshot(t.Context()))(t)
	for _, u := range []*inventory.Unread{&s.Unread[0], s.Devices[0].UnreadOf(inventory.PartPCIePath, 0), s.Devices[1].UnreadOf(inventory.PartSRIOV, 0)} {
		test.Equal(t, u.Part.String(), u.Kind, inventory.UnreadHidden)
	}
}

// BenchmarkFunctions reads a host with 8 cards among 500 functions, beside a default snapshot of 8 cards.
func BenchmarkFunctions(b *testing.B) {
	k := rdmafake.New(b, rdmafake.GPUNode(8))
	for i := range 492 {
		addFunction(filetree.At(b, k.Config().SysRoot), fmt.Sprintf("pci0000:00/%04x:00:00.0", 1+i), "class", "0x088000")
	}
	h := openHost(b, *k.Config())
	for name, view := range map[string]*inventory.Host{"default": h, "functions": h.WithParts(inventory.PartFunctions)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				test.Must(view.Snapshot(b.Context()))(b)
			}
		})
	}
}
