package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

var topoCommand = &command{
	name: "topo", args: deviceArgs, run: (*invocation).topo,
	summary: "which devices are nearest to each GPU",
	details: "Prints each port's distance to each GPU or accelerator, and on RoCE its best usable\n" +
		"GID index. Then gives each GPU's nearest ports as a value for NCCL_IB_HCA. It needs\n" +
		"sysfs. GPUs are numbered in the order of their addresses, on the whole host.\n\n" +
		"  PIX   through one PCIe switch     NODE     within a NUMA node\n" +
		"  PXB   through several             SYS      across NUMA nodes\n" +
		"  PHB   through one host bridge     unknown  as where a virtual machine hides the tree\n\n" +
		"The choice is among the active ports that a job in this network namespace can use.\n" +
		"A VF is left out if its physical function is usable. To choose among other ports,\n" +
		"name their devices.",
}

// A topoReport is the JSON of `topo`. It has no key "devices", so that it cannot pass for a snapshot.
type topoReport struct {
	Time  time.Time  `json:"time"`
	GPUs  []topoGPU  `json:"gpus"`
	Ports []topoPort `json:"ports"`
	// Error says why a GPU may be missing.
	Error string `json:"error,omitzero"`
}

type topoGPU struct {
	PCI inventory.PCI `json:"pci"`
	// Devices has each device that is on a PCI function.
	Devices []topoDistance `json:"devices"`
	Nearest []topoPort     `json:"nearest,omitzero"`
	IBHCA   string         `json:"nccl_ib_hca,omitzero"`
	// Note says why IBHCA is empty.
	Note string `json:"note,omitzero"`

	distance inventory.Distance // of Nearest
}

type topoDistance struct {
	Index    uint32             `json:"index"`
	Name     string             `json:"name"`
	Distance inventory.Distance `json:"distance"`
}

// A topoPort has no Port if none of its device's could be read.
type topoPort struct {
	Index     uint32              `json:"index"`
	Device    string              `json:"device"`
	NetNS     *inventory.NetNS    `json:"netns,omitzero"`
	Address   string              `json:"pci_address,omitzero"`
	NUMANode  *int                `json:"numa_node,omitzero"`
	Port      *uint32             `json:"port,omitzero"`
	State     rdmanl.PortState    `json:"state,omitzero"`
	LinkLayer inventory.LinkLayer `json:"link_layer,omitzero"`
	// A RoCE port has GIDIndex, or else NoGID is "none" or "unknown".
	GIDIndex *int   `json:"gid_index,omitzero"`
	NoGID    string `json:"no_gid,omitzero"`
	Error    string `json:"error,omitzero"`
}

const topoParts = inventory.PartGPUs | inventory.PartLink | inventory.PartNetdev | inventory.PartRate |
	inventory.PartNodes | inventory.PartGIDs | inventory.PartGIDTable

func (in *invocation) topo(ctx context.Context) error {
	snapshot, err := in.snapshot(ctx, topoParts)
	if snapshot == nil {
		return err
	}
	in.report(err)
	report := newTopoReport(snapshot)
	for _, u := range snapshot.Unread {
		err := fmt.Errorf("rdmanl: cannot read the GPUs: %w", u.Err)
		if len(snapshot.GPUs) == 0 {
			return err
		}
		in.printError(err)
		in.failed, report.Error = true, u.Err.Error()
	}
	for _, d := range snapshot.Devices {
		in.reportFailures(d)
	}
	err = in.print(report, len(report.Ports)+len(report.GPUs), func() []string { return topoTables(report) })
	notes := hiddenNotes(snapshot, inventory.PartPCI|inventory.PartPCIeTree|inventory.PartGIDs)
	if len(report.GPUs) == 0 {
		notes = append(notes, "this host has no GPUs or accelerators")
	}
	layers := make(map[inventory.LinkLayer]bool)
	for _, g := range report.GPUs {
		for _, p := range g.Nearest {
			layers[p.LinkLayer] = true
		}
		if g.Note != "" && !slices.Contains(notes, g.Note) {
			notes = append(notes, g.Note)
		}
	}
	if len(layers) > 1 {
		notes = append(notes, "the nearest ports are of different link layers, which one job cannot mix; name the devices of one")
	}
	for _, note := range notes {
		in.warn(note)
	}
	return err
}

func newTopoReport(s *inventory.Snapshot) topoReport {
	report := topoReport{Time: s.Time, GPUs: []topoGPU{}, Ports: topoPorts(s.Devices)}
	for _, g := range s.GPUs {
		gpu := topoGPU{PCI: g.PCI, Devices: []topoDistance{}}
		for _, d := range s.Devices {
			// A device whose function could not be read may have one.
			if d.PCI != nil || d.UnreadOf(inventory.PartPCI, 0) != nil {
				gpu.Devices = append(gpu.Devices, topoDistance{d.Index, d.Name, inventory.DistanceBetween(&g.PCI, d.PCI)})
			}
		}
		if nearest, err := s.Nearest(g); err != nil {
			gpu.Note = strings.TrimPrefix(err.Error(), "inventory: ")
		} else if gpu.Nearest, gpu.distance, gpu.IBHCA = topoPorts(nearest.Devices), nearest.Distance, nearest.IBHCA(); gpu.IBHCA == "" {
			gpu.Note = "NCCL_IB_HCA cannot hold a name with a comma or a colon; rename the device"
		}
		report.GPUs = append(report.GPUs, gpu)
	}
	return report
}

// topoPorts leaves out the hundreds of ports that a card in switchdev mode has for its functions.
func topoPorts(devices []inventory.Device) []topoPort {
	ports := []topoPort{}
	for _, d := range devices {
		device := topoPort{Index: d.Index, Device: d.Name, NetNS: d.NetNS, Error: errorText(d.Err)}
		if d.PCI != nil {
			device.Address, device.NUMANode = d.PCI.Address, d.PCI.NUMANode
		}
		before := len(ports)
		for _, p := range d.Ports {
			if d.MayBeRepresentor(p) {
				continue
			}
			port := device
			port.Port, port.State, port.LinkLayer = &p.Number, p.State, p.LinkLayer
			if d.IsRoCE(p) {
				port.GIDIndex, port.NoGID = bestGIDIndex(d, p)
			}
			ports = append(ports, port)
		}
		if len(ports) == before {
			ports = append(ports, device)
		}
	}
	return ports
}

func bestGIDIndex(d inventory.Device, p inventory.Port) (index *int, orElse string) {
	if usable := inventory.UsableGIDs(p.GIDs); usable != nil {
		return &usable[0].Index, ""
	}
	if d.UnreadOf(inventory.PartGIDs, p.Number) != nil || slices.ContainsFunc(p.GIDs, func(g inventory.GID) bool { return g.Usable == inventory.UsabilityUnknown }) {
		return nil, "unknown"
	}
	return nil, "none"
}
