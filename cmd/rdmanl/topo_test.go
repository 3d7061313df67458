//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/saved"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/inventory"
	"github.com/rdmanl/rdmanl/rdmafake"
)

// summarizeTopo gives a line for each GPU, with its distances and its value of NCCL_IB_HCA.
func summarizeTopo(t *testing.T, output string) (lines []string) {
	t.Helper()
	var report topoReport
	test.Check(t, json.Unmarshal([]byte(output), &report))
	for _, g := range report.GPUs {
		var line string
		for _, d := range g.Devices {
			line += d.Distance.String() + " "
		}
		lines = append(lines, strings.TrimSpace(line+g.IBHCA))
	}
	return lines
}

// twoGPUs is built by hand: two cards, each on a switch with a GPU, and a software device.
func twoGPUs() *inventory.Snapshot {
	s := rdmafake.GPUNode(2)
	for i, d := range s.Devices {
		path := func(port int, address string) *inventory.PCIePath {
			return &inventory.PCIePath{Root: fmt.Sprintf("pci0000:%d0", 4+i), Hops: []inventory.PCIeHop{
				{Address: fmt.Sprintf("0000:%d0:00.0", 4+i)}, {Address: fmt.Sprintf("0000:%d1:00.0", 4+i)},
				{Address: fmt.Sprintf("0000:%d2:0%d.0", 4+i, port)}, {Address: address},
			}}
		}
		address := fmt.Sprintf("0000:%d4:00.0", 4+i)
		d.PCI.Path = path(0, d.PCI.Address)
		s.GPUs = append(s.GPUs, inventory.GPU{PCI: inventory.PCI{
			Address: address, VendorID: "10de", DeviceID: "2330", Driver: "nvidia", NUMANode: &i, Path: path(1, address),
		}})
	}
	s.Devices = append(s.Devices, inventory.Device{Index: 2, Name: "rxe0", Protocol: "roce", Ports: []inventory.Port{{
		State: rdmanl.PortStateActive, Netdev: "eth0", GIDs: []inventory.GID{
			{Index: 0, Addr: netip.MustParseAddr("fe80::1"), Type: inventory.GIDTypeRoCEv2, Netdev: "eth0", Usable: inventory.Usable},
			{Index: 1, Addr: netip.MustParseAddr("::ffff:10.0.0.1"), Type: inventory.GIDTypeRoCEv2, Netdev: "eth0", Usable: inventory.Unusable},
			{Index: 2, Addr: netip.MustParseAddr("::ffff:10.0.0.2"), Type: inventory.GIDTypeRoCEv2, Netdev: "eth0", Usable: inventory.Usable},
		},
	}}})
	for i := range 2 {
		s.Devices[i].Ports[0].GIDs = []inventory.GID{{Addr: netip.MustParseAddr("fe80::2"), Type: inventory.GIDTypeInfiniBand}}
	}
	return s
}

func TestTopo(t *testing.T) {
	onFake(t, twoGPUs(), func(t *testing.T, h fakeHost) {
		h.run("topo").exits(exitOK).prints(
			"DEVICE  PORT  STATE   LINK        GID INDEX  PCI           NUMA  GPU0  GPU1",
			"mlx5_0     1  ACTIVE  infiniband          -  0000:18:00.0     0  PIX   SYS",
			"mlx5_1     1  ACTIVE  infiniband          -  0000:20:00.0     1  SYS   PIX",
			"rxe0       1  ACTIVE  ethernet            2  -                -  -     -",
			"",
			"GPU   PCI           ID         DRIVER  NUMA  NEAREST  NCCL_IB_HCA",
			"GPU0  0000:44:00.0  10de:2330  nvidia     0  PIX      =mlx5_0:1",
			"GPU1  0000:54:00.0  10de:2330  nvidia     1  PIX      =mlx5_1:1",
		)
		output := h.run("topo -json").exits(exitOK).stdout
		test.Equal(t, "every distance", regexp.MustCompile(`distance.*`).FindAllString(output, -1),
			[]string{`distance": "PIX"`, `distance": "SYS"`, `distance": "SYS"`, `distance": "PIX"`})
		test.Equal(t, "one device", summarizeTopo(t, h.run("topo -json mlx5_1").exits(exitOK).stdout), []string{"SYS =mlx5_1:1", "PIX =mlx5_1:1"})
		test.Equal(t, "no choice", summarizeTopo(t, h.run("topo -json rxe0").exits(exitOK, "no PCI device").stdout), []string{"", ""})

		// The card that does not answer is GPU 0's own.
		h.Device("mlx5_0").Fail(syscall.EIO, rdmafake.QueryPort)
		test.Equal(t, "a failing card", summarizeTopo(t, h.run("topo -json").exits(exitFailure, "not known").stdout), []string{"PIX SYS", "SYS PIX =mlx5_1:1"})
	})
}

func TestTopoOnASavedHost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "output.json")
	onFake(t, twoGPUs(), func(t *testing.T, h fakeHost) {
		test.Check(t, os.WriteFile(path, []byte(h.run("topo -json").stdout), 0o600))
		test.Contains(t, fmt.Sprint(test.ErrOf(saved.Open(path))), "not the output of")
		test.Check(t, os.WriteFile(path, []byte(h.run("show -json").stdout), 0o600))
	})
	onFake(t, rdmafake.ReadSnapshot(t, path), func(t *testing.T, h fakeHost) {
		test.Equal(t, "from show", summarizeTopo(t, h.run("topo -json").stdout), []string{"PIX SYS =mlx5_0:1", "SYS PIX =mlx5_1:1"})
	})
}

func TestTopoSaysWhatItLacks(t *testing.T) {
	s := twoGPUs()
	s.GPUs = nil
	onFake(t, s, func(t *testing.T, h fakeHost) {
		matches(t, h.run("topo").exits(exitOK, "no GPUs").stdout, `rxe0 .* 2 `)
		test.Contains(t, h.run("topo -json").exits(exitOK, "no GPUs").stdout, `"gpus": []`)
		h.run("topo -json -sys "+t.TempDir()).exits(exitFailure, "cannot read the GPUs", "mount sysfs").prints()
	})
	s = twoGPUs()
	s.GPUs[0].PCI.Path, s.Devices[1].Name = nil, "a,b"
	onFake(t, s, func(t *testing.T, h fakeHost) {
		test.Equal(t, "hidden tree", summarizeTopo(t, h.run("topo -json").exits(exitOK, "not known", "comma").stdout), []string{"unknown unknown", "SYS PIX"})
	})
	s = twoGPUs()
	s.Devices, s.Unread = nil, []inventory.Unread{{Part: inventory.PartGPUs, Kind: inventory.UnreadFailed, Err: errors.New("a bad function")}}
	onFake(t, s, func(t *testing.T, h fakeHost) {
		matches(t, h.run("topo").exits(exitFailure, "cannot read the GPUs").stdout, `^GPU .*\nGPU0 `)
		test.Contains(t, h.run("topo -json").stdout, `"error"`)
	})
}
