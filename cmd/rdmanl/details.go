package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// showDetails returns a block of lines for each device, with an empty line between.
func showDetails(devices []inventory.Device) []string {
	var lines []string
	for i, d := range devices {
		if i > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, section(d.Name, deviceDetails(d))...)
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
		{"Driver", pci.Driver},
		{"NUMA node", ifPresent(pci.NUMANode, strconv.Itoa)},
		{"PCIe link", formatPCIeLink(pci.LinkSpeed, pci.LinkWidth)},
		{"Greatest PCIe link", formatPCIeLink(pci.MaxLinkSpeed, pci.MaxLinkWidth)},
		{"Stopped counters", strings.Join(stoppedCounters(d.DescribeCounters()), ", ")},
		{"Unused ports", unlessZero("%d", countUnused(d.Ports))},
	})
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
			{"Netdev", p.Netdev},
			{"Bond", ifPresent(p.Bond, formatBond)},
			{"Uplink", unlessZero("%v", p.Uplink)},
			{"Represents", p.Represents},
			{"LID", formatLID(p)},
			{"SM LID", ifPresent(p.Subnet, func(s inventory.Subnet) string { return fmt.Sprint(s.SMLID) })},
			{"Stopped counters", strings.Join(stoppedCounters(p.DescribeCounters()), ", ")},
		}),
		counterSection("Hardware counters", p.Counters),
		counterSection("Standard counters", p.StandardCounters),
		counterSection("Netdev counters", health),
	)
}

// formatBond gives "bond0: eth0 up, eth1 down".
func formatBond(bond inventory.Bond) string {
	var members []string
	for _, m := range bond.Members {
		members = append(members, m.Name+map[bool]string{true: " up", false: " down"}[m.Up])
	}
	return bond.Name + ": " + strings.Join(members, ", ")
}

// formatPCIeLink gives "32 GT/s x16", without the parts that are not known.
func formatPCIeLink(transfersPerSecond uint64, lanes int) string {
	return strings.TrimSpace(unlessZero("%g GT/s", float64(transfersPerSecond)/1e9) + unlessZero(" x%d", lanes))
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
