//go:build linux

package inventory_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdmanl/rdmanl/internal/sysfs"
	"github.com/rdmanl/rdmanl/internal/test"
	"github.com/rdmanl/rdmanl/internal/test/filetree"
	"github.com/rdmanl/rdmanl/inventory"
)

// The sysfs trees in this file are built by hand, and none was captured on hardware. Each is the part
// of a machine that one or two GPUs see. The shapes of DGX A100, HGX H100, p4d and p6e follow public
// dumps by NCCL and hwloc. The others were not checked against a source, and their addresses are examples.

// models has each function's vendor, device, class, and subsystem if that matters.
var models = map[string]string{
	"gpu": "10de 2330 030200", "mi300x": "1002 74a1 120000", "nic": "15b3 1021 020700", "": "8086 352a 060400",
	"pex4": "1000 c010 060400 1000 a096", "pex4-of-board": "1000 c010 060400 10b5 13b8",
	"pex5": "1000 c030 060400 1000 0030", "pex5-inner": "1000 c030 060400 1000 100b",
	"cx8": "15b3 197c 060400", "amd": "1002 1500 060400",
}

// addPath adds the functions of a line such as "0 pci0000:00/00:01.0/01:00.0=gpu", which starts with
// their NUMA node. It returns the last one's directory below devices, and its model.
func addPath(sys filetree.Tree, line string) (dir, model string) {
	node, path, _ := strings.Cut(line, " ")
	for name := range strings.SplitSeq(path, "/") {
		name, model, _ = strings.Cut(name, "=")
		if !sysfs.IsPCIAddress(name) {
			dir = filepath.Join(dir, name)
			continue
		}
		if strings.Count(name, ":") == 1 {
			name = "0000:" + name
		}
		dir = filepath.Join(dir, name)
		// Distance must not read configuration space.
		files := []string{"numa_node", node, "current_link_speed", filetree.FailsEIO}
		for i, id := range strings.Fields(models[model]) {
			files = append(files, []string{"vendor", "device", "class", "subsystem_vendor", "subsystem_device"}[i], "0x"+id)
		}
		addFunction(sys, dir, files...)
	}
	return dir, model
}

func TestHandBuiltMachines(t *testing.T) {
	const (
		a100   = "3 pci0000:00/00:01.1/01:00.0=pex4/"
		h100   = "0 pci0000:15/15:01.0/16:00.0=pex5-inner/"
		hgx    = "0 pci0000:03/03:01.0/04:00.0=pex5/"
		b300   = "0 pci0000:10/10:01.0/11:00.0=cx8/"
		mi300x = "0 pci0000:00/00:01.1/01:00.0=pex5/02:00.0/03:00.0=pex5-inner/"
		p5     = "0 pci0000:44/44:00.0/45:00.0/"
		a3     = "0 pci0000:8b/8b:00.0/8c:00.0/"
		azure  = "LNXSYSTM:00/LNXSYBUS:00/ACPI0004:00/VMBUS:00/"
	)
	for name, c := range map[string]struct {
		nodes string   // that are online
		paths []string // the cards are mlx5_0, mlx5_1 and so on
		want  []string // for each GPU, its distances and nearest ports
	}{
		"DGX A100": {"0-7", []string{
			a100 + "02:00.0/03:00.0=pex4/04:00.0/05:00.0=pex4-of-board/06:00.0/07:00.0=gpu",
			a100 + "02:04.0/0a:00.0=pex4/0b:00.0/0c:00.0=nic",
			a100 + "02:04.0/0a:00.0=pex4/0b:10.0/0d:00.0=pex4-of-board/0e:00.0/0f:00.0=gpu",
			a100 + "02:08.0/10:00.0=pex4/11:10.0/12:00.0=nic",
			"1 pci0000:40/40:01.1/41:00.0=pex4/42:04.0/49:00.0=pex4/4a:00.0/4b:00.0=nic",
		}, []string{"PXB PXB SYS =mlx5_0:1,mlx5_1:1", "PXB PXB SYS =mlx5_0:1,mlx5_1:1"}},
		"HGX H100 with a switch for each GPU": {"0-1", []string{
			h100 + "17:00.0/18:00.0=gpu", h100 + "17:01.0/19:00.0=nic",
			"0 pci0000:36/36:01.0/37:00.0=pex5-inner/38:01.0/3a:00.0=nic", "1 pci0000:97/97:01.0/98:00.0=nic",
		}, []string{"PIX NODE SYS =mlx5_0:1"}},
		"DGX H100, whose cards have a switch too": {"0-1", []string{
			b300 + "12:00.0/16:00.0=cx8/17:00.0/18:00.0=nic", b300 + "12:02.0/19:00.0=pex5/1a:00.0/1b:00.0=gpu",
			"0 pci0000:26/26:01.0/29:00.0=nic", "0 pci0000:26/26:01.0/29:00.1=nic",
		}, []string{"PXB NODE NODE =mlx5_0:1"}},
		"HGX with two levels in a Broadcom chip": {"0-1", []string{
			hgx + "05:00.0/06:00.0=pex5-inner/07:00.0/08:00.0=gpu", hgx + "05:01.0/0a:00.0=pex5-inner/0b:00.0/0c:00.0=nic",
			hgx + "05:02.0/0d:00.0=cx8/0e:00.0/0f:00.0=nic", hgx + "05:03.0/10:00.0=pex5/11:00.0/12:00.0=nic",
			hgx + "05:01.0/0a:00.0=pex5-inner/0b:01.0/13:00.0=pex5-inner/14:00.0/15:00.0=nic",
		}, []string{"PIX PXB PXB PXB =mlx5_0:1"}},
		"three levels of PCIe 4, of which two are one chip": {"0-7", []string{
			a100 + "02:00.0/03:00.0=gpu", a100 + "02:04.0/0a:00.0=pex4/0b:00.0/0c:00.0=nic",
			a100 + "02:04.0/0a:00.0=pex4/0b:10.0/0d:00.0=pex4/0e:00.0/0f:00.0=nic",
		}, []string{"PIX PXB =mlx5_0:1"}},
		"ConnectX-8 as the switch": {"0-1", []string{
			b300 + "12:00.0/13:00.0=nic", b300 + "12:02.0/18:00.0=cx8/19:00.0/1a:00.0=gpu",
		}, []string{"PXB =mlx5_0:1"}},
		"GB200, with a domain for each root port": {"0-33", []string{
			"0 pci0008:00/0008:00:00.0/0008:01:00.0=gpu", "1 pci0018:00/0018:00:00.0/0018:01:00.0=gpu",
			"0 pci0000:00/00:00.0/01:00.0=cx8/02:00.0/03:00.0=nic", "0 pci0002:00/0002:00:00.0/0002:01:00.0=cx8/0002:02:00.0/0002:03:00.0=nic",
			"1 pci0010:00/0010:00:00.0/0010:01:00.0=cx8/0010:02:00.0/0010:03:00.0=nic",
		}, []string{"NODE NODE SYS =mlx5_0:1,mlx5_1:1", "SYS SYS NODE =mlx5_2:1"}},
		"MI300X, which has a switch inside": {"0-1", []string{
			mi300x + "04:00.0/05:00.0=amd/06:00.0/07:00.0=mi300x", mi300x + "04:10.0/08:00.0=nic", "0 pci0000:20/20:01.1/21:00.0=nic",
		}, []string{"PXB NODE =mlx5_0:1"}},
		"AWS p4d": {"0-1", []string{"0 pci0000:10/10:1b.0=nic", "1 pci0000:a0/a0:1b.0=nic", "1 pci0000:a0/a0:1c.0=gpu"}, []string{"unknown unknown"}},
		"AWS p5 and p6e": {"0-1", []string{
			p5 + "46:01.0/4f:00.0=nic", p5 + "46:01.1/50:00.0=nic", p5 + "46:01.4/53:00.0=gpu", "0 pci0000:55/55:00.0/56:00.0/57:01.0/60:00.0=nic",
		}, []string{"PIX PIX NODE =mlx5_0:1,mlx5_1:1"}},
		"Azure": {"0-3", []string{
			"1 " + azure + "a/pci0001:00/0001:00:00.0=gpu", "1 " + azure + "b/pci0101:00/0101:00:00.0=nic", "0 " + azure + "c/pci0103:00/0103:00:00.0=nic",
		}, []string{"unknown unknown"}},
		"GCP without switches": {"0", []string{"-1 pci0000:00/00:04.0=gpu", "-1 pci0000:00/00:05.0=nic"}, []string{"unknown"}},
		"GCP with switches": {"0-1", []string{
			a3 + "8d:00.0/8f:00.0=gpu", a3 + "8d:02.0/91:00.0=nic", "-1 pci0000:00/00:0c.0=nic",
		}, []string{"PIX unknown =mlx5_0:1"}},
		"a virtual machine's plain bridge": {"0", []string{"-1 pci0000:00/00:1e.0/01:01.0=gpu", "-1 pci0000:00/00:1e.0/01:02.0=nic"}, []string{"unknown"}},
		"one socket":                       {"0", []string{"-1 pci0000:00/00:01.1/01:00.0=gpu", "-1 pci0000:40/40:01.1/41:00.0=nic"}, []string{"NODE =mlx5_0:1"}},
		"two sockets that do not say":      {"0-1", []string{"-1 pci0000:00/00:01.1/01:00.0=gpu", "-1 pci0000:40/40:01.1/41:00.0=nic"}, []string{"unknown"}},
		"a workstation":                    {"0", []string{"-1 pci0000:00/00:01.0/01:00.0=gpu", "-1 pci0000:00/00:01.1/02:00.0=nic"}, []string{"PHB =mlx5_0:1"}},
		"one card with both":               {"0", []string{"0 pci0000:00/00:01.0/01:00.0=gpu", "0 pci0000:00/00:01.0/01:00.1=nic"}, []string{"PIX =mlx5_0:1"}},
		"VMD": {"0-1", []string{
			"0 pci0000:15/15:00.5/pci10000:00/10000:00:02.0/10000:01:00.0=gpu", "0 pci0000:15/15:00.5/pci10000:00/10000:00:04.0/10000:02:00.0=nic",
			"0 pci0000:26/26:01.0/27:00.0=nic", "1 pci0000:97/97:00.5/pci10001:00/10001:00:02.0/10001:01:00.0=nic",
		}, []string{"PHB NODE SYS =mlx5_0:1"}},
	} {
		t.Run(name, func(t *testing.T) {
			sys := filetree.New(t)
			sys.Put("devices/system/node", "online", c.nodes)
			var cards []inventory.Device
			for _, line := range c.paths {
				if dir, model := addPath(sys, line); model == "nic" {
					cards = append(cards, roce(uint32(len(cards)), fmt.Sprint("mlx5_", len(cards)), ""))
					addCard(sys, dir, cards[len(cards)-1])
				}
			}
			h, _ := fakeHost(t, inventory.Config{SysRoot: sys.Root}, cards...)
			s := test.Must(h.WithParts(inventory.PartGPUs | inventory.PartLink).Snapshot(t.Context()))(t)
			test.Equal(t, "unread", s.Unread, nil)
			var got []string
			for _, g := range s.GPUs {
				var line string
				for _, d := range s.Devices {
					test.Check(t, d.Err)
					distance := inventory.DistanceBetween(&g.PCI, d.PCI)
					test.Equal(t, "the way back", inventory.DistanceBetween(d.PCI, &g.PCI), distance)
					line += distance.String() + " "
				}
				nearest, _ := s.Nearest(g)
				got = append(got, strings.TrimSpace(line+nearest.IBHCA()))
			}
			test.Equal(t, "distances and choices", got, c.want)
		})
	}
}

func TestHandBuiltGPUs(t *testing.T) {
	h, sys := cardsBelow(t, inventory.Config{}, inventory.PartGPUs)
	var want []string
	for i, c := range []struct {
		what, vendor, device, class, with string
		listed                            bool
	}{
		{"H100", "10de", "2330", "030200", "", true},
		{"RTX 4090", "10de", "2684", "030000", "", true},
		{"MI250X", "1002", "7408", "038000", "", true},
		{"MI300X", "1002", "74a1", "120000", "", true},
		{"Intel Max 1550", "8086", "0bd5", "038000", "", true},
		{"Gaudi2 with its RDMA device", "1da3", "1020", "120000", "infiniband/x", true},
		{"Trainium", "1d0f", "7164", "088000", "", true},
		{"TPU v4", "1ae0", "005e", "ff0000", "", true},
		{"a GPU's sound", "10de", "22ba", "040300", "", false},
		{"a GPU's VF", "10de", "2330", "030200", "physfn", false},
		{"NVSwitch", "10de", "22a3", "068000", "", false},
		{"ASPEED's display", "1a03", "2000", "030000", "", false},
		{"Matrox's display", "102b", "0536", "030000", "", false},
		{"ES1000", "1002", "515e", "030000", "", false},
		{"EC2's display", "1d0f", "1111", "030000", "", false},
		{"EFA", "1d0f", "efa1", "020000", "infiniband/x", false},
		{"Intel's DMA engine", "8086", "0b25", "088000", "", false},
	} {
		address := fmt.Sprintf("0000:%02x:00.0", 1+i)
		dir := addFunction(sys, "pci0000:00/"+address, "vendor", "0x"+c.vendor, "device", "0x"+c.device, "class", "0x"+c.class)
		if c.with != "" {
			sys.Put(dir, c.with, "")
		}
		if c.listed {
			want = append(want, address)
		}
	}
	read := func() (addresses []string, unread int) {
		s := test.Must(h.Snapshot(t.Context()))(t)
		for _, g := range s.GPUs {
			addresses = append(addresses, g.PCI.Address)
		}
		return addresses, len(s.Unread)
	}
	got, unread := read()
	test.Equal(t, "GPUs, and unread", []any{got, unread}, []any{want, 0})

	addFunction(sys, "pci0000:00/0000:00:01.0", "class", filetree.FailsEIO)
	got, unread = read()
	test.Equal(t, "beside one that fails", []any{got, unread}, []any{want, 1})
}
