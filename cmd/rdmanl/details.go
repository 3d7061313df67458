package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// showDetails returns a block of lines for each device, and one for the functions that have none,
// with an empty line between.
func showDetails(devices []inventory.Device, bare ...inventory.Function) []string {
	var lines []string
	addBlock := func(title string, body []string) {
		if lines != nil {
			lines = append(lines, "")
		}
		lines = append(lines, section(title, body)...)
	}
	for _, d := range devices {
		addBlock(d.Name, deviceDetails(d))
	}
	if len(bare) > 0 {
		addBlock("Cards without an RDMA device", table([]column[inventory.Function]{
			{"PCI", left, func(f inventory.Function) string { return f.PCI.Address }},
			{"ID", left, func(f inventory.Function) string { return formatPCIID(f.PCI.VendorID, f.PCI.DeviceID) }},
			{"DRIVER", left, func(f inventory.Function) string { return f.PCI.Driver }},
		}, bare))
	}
	return lines
}

func deviceDetails(d inventory.Device) []string {
	var pci inventory.PCI
	if d.PCI != nil {
		pci = *d.PCI
	}
	var netns inventory.NetNS
	if d.NetNS != nil {
		netns = *d.NetNS
	}
	lines := fieldLines([]field{
		{"Network namespace", netns.Path},
		{"Namespace inode", unlessZero("%d", netns.Inode)},
		{"Pod", netns.PodUID},
		{"Container", netns.ContainerID},
		{"Adapter type", d.AdapterType},
		{"Board ID", d.BoardID},
		{"Firmware", d.Firmware},
		{"Node description", d.NodeDescription},
		{"Node GUID", unlessZero("%v", d.NodeGUID)},
		{"System image GUID", unlessZero("%v", d.SysImageGUID)},
		{"Parent", d.Parent},
		{"Sub-function", d.SubFunction},
		{"PCI address", pci.Address},
		{"VF of", pci.PFAddress},
		{"PF netdev", pci.PFNetdev},
		{"VFs", formatVFs(pci)},
		{"Driver", pci.Driver},
		{"NUMA node", ifPresent(pci.NUMANode, strconv.Itoa)},
		{"PCIe link", formatPCIeLink(pci.LinkSpeed, pci.LinkWidth)},
		{"Greatest PCIe link", formatPCIeLink(pci.MaxLinkSpeed, pci.MaxLinkWidth)},
		{"Missing nodes", formatMissingNodes(d.Nodes)},
		{"Stopped counters", strings.Join(stoppedCounters(d.DescribeCounters()), ", ")},
		{"Unused ports", unlessZero("%d", countUnused(d.Ports))},
	})
	lines = append(lines, pathSection(pci.Path)...)
	lines = append(lines, counterSection("Device-wide counters", d.Counters)...)
	for _, p := range d.Ports {
		if !p.Unused {
			lines = append(lines, section(fmt.Sprint("Port ", p.Number), portDetails(p))...)
		}
	}
	return lines
}

func portDetails(p inventory.Port) []string {
	health := maps.Clone(p.NetdevCounters)
	maps.DeleteFunc(health, func(name string, _ uint64) bool { return !inventory.IsRoCEHealthCounter(name) })
	return slices.Concat(
		fieldLines([]field{
			{"State", formatState(p)},
			{"Link layer", string(p.LinkLayer)},
			{"Rate", formatLinkRate(p)},
			{"Width", unlessZero("%dX", p.Width)},
			{"Speed", p.Speed},
			{"MTU", unlessZero("%d", p.MTU)},
			{"Netdev", p.Netdev},
			{"Netdev admin state", ifPresent(p.NetdevUp, formatUp)},
			{"Physical port", p.PhysPortName},
			{"Bond", ifPresent(p.Bond, formatBond)},
			{"Uplink", unlessZero("%v", p.Uplink)},
			{"Represents", p.Represents},
			{"LID", formatLID(p)},
			{"SM LID", ifPresent(p.Subnet, func(s inventory.Subnet) string { return fmt.Sprint(s.SMLID) })},
			{"Capability mask", unlessZero("0x%08x", p.Capabilities)},
			{"P_Keys", formatPKeys(p.PKeys)},
			{"GID table", ifPresent(p.GIDTable, formatGIDTable)},
			{"Stopped counters", strings.Join(stoppedCounters(p.DescribeCounters()), ", ")},
		}),
		counterSection("Hardware counters", p.Counters),
		counterSection("Standard counters", p.StandardCounters),
		counterSection("Netdev counters", health),
	)
}

func formatUp(up bool) string { return map[bool]string{true: "up", false: "down"}[up] }

func formatVFs(pci inventory.PCI) string {
	if pci.TotalVFs == 0 {
		return unlessZero("%d", pci.NumVFs)
	}
	return fmt.Sprintf("%d of %d", pci.NumVFs, pci.TotalVFs)
}

func formatMissingNodes(nodes []inventory.Node) string {
	var paths []string
	for _, n := range nodes {
		if n.Missing {
			paths = append(paths, n.Path)
		}
	}
	return strings.Join(paths, ", ")
}

// formatPKeys gives "0xffff (index 0), 0x8001 (index 2)".
func formatPKeys(keys []inventory.PKey) string {
	var texts []string
	for _, k := range keys {
		texts = append(texts, fmt.Sprintf("0x%04x (index %d)", k.Key, k.Index))
	}
	return strings.Join(texts, ", ")
}

func formatGIDTable(t inventory.GIDTable) string {
	if t.Full {
		return fmt.Sprint(t.Size, " slots, full")
	}
	return fmt.Sprint(t.Size, " slots")
}

// formatBond gives "bond0: eth0 up, eth1 down".
func formatBond(bond inventory.Bond) string {
	var members []string
	for _, m := range bond.Members {
		members = append(members, m.Name+" "+formatUp(m.Up))
	}
	return bond.Name + ": " + strings.Join(members, ", ")
}

// formatPCIeLink gives "32 GT/s x16", without the parts that are not known.
func formatPCIeLink(transfersPerSecond uint64, lanes int) string {
	return strings.TrimSpace(unlessZero("%g GT/s", float64(transfersPerSecond)/1e9) + unlessZero(" x%d", lanes))
}

// formatPCIID gives "15b3:1021", as lspci -n does.
func formatPCIID(vendor, device string) string { return vendor + unlessZero(":%s", device) }

// pathSection has a line for each end of each link, from the top down.
func pathSection(path *inventory.PCIePath) []string {
	if path == nil {
		return nil
	}
	type hop = inventory.PCIeHop
	return section("PCIe path"+unlessZero(" from %s", path.Root), table([]column[hop]{
		{"PCI", left, func(h hop) string { return h.Address }},
		{"ID", optional, func(h hop) string { return formatPCIID(h.VendorID, h.DeviceID) }},
		{"LINK", optional, func(h hop) string { return formatPCIeLink(h.LinkSpeed, h.LinkWidth) }},
		{"GREATEST", optional, func(h hop) string { return formatPCIeLink(h.MaxLinkSpeed, h.MaxLinkWidth) }},
		{"AER ERRORS", optional, func(h hop) string {
			return ifPresent(h.AER, func(e inventory.AER) string {
				return fmt.Sprintf("%d correctable, %d non-fatal, %d fatal", e.Correctable, e.NonFatal, e.Fatal)
			})
		}},
	}, path.Hops))
}

// counterSection lists the counters that are not zero, and says how many are.
func counterSection(title string, counters map[string]uint64) []string {
	if len(counters) == 0 {
		return nil
	}
	var fields []field
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		fields = append(fields, field{name, unlessZero("%d", counters[name])})
	}
	lines := fieldLines(fields)
	return section(title+unlessZero(" (%d at zero)", len(counters)-len(lines)), lines)
}

type field struct{ name, value string }

// fieldLines returns an aligned line for each field that has a value.
func fieldLines(fields []field) []string {
	return table([]column[field]{
		{"", left, func(f field) string { return f.name }},
		{"", left, func(f field) string { return f.value }},
	}, slices.DeleteFunc(fields, func(f field) bool { return f.value == "" }))[1:]
}

// section indents lines below a title.
func section(title string, body []string) []string {
	lines := []string{title}
	for _, line := range body {
		lines = append(lines, "  "+line)
	}
	return lines
}
