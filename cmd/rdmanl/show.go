package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/health"
	"github.com/rdmanl/rdmanl/inventory"
)

var showCommand = &command{
	name: "show", args: deviceArgs, run: (*invocation).show,
	summary: "devices and ports at a glance (the default)",
	details: "Prints a line for each port in use. With -json, prints the whole snapshot, with\n" +
		"hardware counters under their kernel names. A dash means not reported.",
	flags: func(fs *flag.FlagSet, o *options) {
		fs.BoolVar(&o.details, "details", false, "print each card's model, links and counters")
		fs.BoolVar(&o.netdevCounters, "netdev-counters", false, "also read ethtool counters; implies -details")
	},
}

// showParts returns the parts that the output has room for.
func (in *invocation) showParts() inventory.Part {
	parts := inventory.DefaultParts()
	if in.netdevCounters {
		parts |= inventory.PartNetdevCounters
	}
	switch {
	case in.json && in.details:
		return parts | health.Parts | inventory.PartSRIOV | inventory.PartGPUs | inventory.PartPKeys
	case in.json: // `check -from` judges this.
		return parts | health.Parts | inventory.PartSRIOV | inventory.PartGPUs
	case !in.details && !in.netdevCounters:
		return parts &^ (inventory.PartNodes | inventory.PartQPCounters)
	case in.chosen == nil:
		parts |= inventory.PartFunctions
	}
	return parts&^inventory.PartQPCounters | inventory.PartSRIOV | inventory.PartPKeys | inventory.PartGIDTable | inventory.PartPCIePath
}

func (in *invocation) show(ctx context.Context) error {
	parts := in.showParts()
	snapshot, listErr := in.snapshot(ctx, parts)
	if snapshot == nil {
		return listErr
	}
	bare := slices.DeleteFunc(slices.Clone(snapshot.Functions), func(f inventory.Function) bool { return f.HasDevice })
	err := in.print(snapshot, len(snapshot.Devices)+len(bare), func() []string {
		if in.details || in.netdevCounters {
			return showDetails(snapshot.Devices, bare...)
		}
		return showTable(snapshot.Devices)
	})
	if notes := hiddenNotes(snapshot, parts); notes != nil {
		in.warn(strings.Join(notes, ". It also "))
	}
	in.report(listErr)
	in.reportHostFailures(snapshot)
	for _, d := range snapshot.Devices {
		in.reportFailures(d)
	}
	return err
}

// A portRow is a line of the table. Its port is nil if none of the device's ports
// could be read, or if the line stands for all the unused ones.
type portRow struct {
	device inventory.Device
	port   *inventory.Port
	unused int
}

func showTable(devices []inventory.Device) []string {
	var rows []portRow
	for _, d := range devices {
		if len(d.Ports) == 0 {
			rows = append(rows, portRow{device: d})
		}
		for _, p := range d.Ports {
			if !p.Unused {
				rows = append(rows, portRow{device: d, port: &p})
			}
		}
		if unused := countUnused(d.Ports); unused > 0 {
			rows = append(rows, portRow{device: d, unused: unused})
		}
	}
	ofPort := func(cell func(inventory.Port) string) func(portRow) string {
		return func(r portRow) string { return ifPresent(r.port, cell) }
	}
	ofPCI := func(cell func(inventory.PCI) string) func(portRow) string {
		return func(r portRow) string { return ifPresent(r.device.PCI, cell) }
	}
	return table(append([]column[portRow]{
		{"DEVICE", left, func(r portRow) string { return r.device.Name }},
		{"PORT", right, ofPort(func(p inventory.Port) string { return fmt.Sprint(p.Number) })},
		{"STATE", left, func(r portRow) string { return cmp.Or(formatUnused(r.unused), ifPresent(r.port, formatState)) }},
		{"LINK", left, ofPort(func(p inventory.Port) string { return string(p.LinkLayer) })},
		{"RATE", right, ofPort(formatLinkRate)},
		{"NETDEV", left, ofPort(func(p inventory.Port) string { return p.Netdev })},
		{"LID", right | optional, ofPort(formatLID)},
		{"PCI", optional, ofPCI(func(p inventory.PCI) string { return p.Address })},
		{"SUB-FUNCTION", optional, func(r portRow) string { return r.device.SubFunction }},
		{"VF OF", optional, ofPCI(func(p inventory.PCI) string { return p.PFAddress })},
		{"NUMA", right | optional, ofPCI(func(p inventory.PCI) string { return ifPresent(p.NUMANode, strconv.Itoa) })},
		{"QPS", right, func(r portRow) string {
			if qps, ok := r.device.Resources["qp"]; ok {
				return fmt.Sprint(qps.Used)
			}
			return ""
		}},
		{"SENT", right, ofPort(func(p inventory.Port) string { return formatTotal(p.Traffic.TxBytes, p.Traffic.TxPackets) })},
		{"RECEIVED", right, ofPort(func(p inventory.Port) string { return formatTotal(p.Traffic.RxBytes, p.Traffic.RxPackets) })},
		{"STOPPED COUNTERS", optional, ofPort(func(p inventory.Port) string {
			return strings.Join(stoppedCounters(p.DescribeCounters()), ", ")
		})},
	}, netnsColumns(rows, func(r portRow) *inventory.NetNS { return r.device.NetNS })...), rows)
}

func countUnused(ports []inventory.Port) int {
	n := 0
	for _, p := range ports {
		if p.Unused {
			n++
		}
	}
	return n
}

// formatUnused gives the state in the one line that stands for a device's unused ports.
func formatUnused(ports int) string { return unlessZero("%d unused", ports) }

func formatLinkRate(p inventory.Port) string {
	return ifPresent(p.Rate, func(rate uint64) string { return formatBitRate(float64(rate)) })
}

func formatLID(p inventory.Port) string {
	return ifPresent(p.Subnet, func(s inventory.Subnet) string { return fmt.Sprint(s.LID) })
}

// formatState adds the physical state when it tells why a port is not active.
// A state of zero means that the kernel reported none.
func formatState(p inventory.Port) string {
	switch {
	case p.State == 0:
		return "-"
	case p.State == rdmanl.PortStateActive, p.PhysState == 0:
		return p.State.String()
	}
	return fmt.Sprintf("%v (%v)", p.State, p.PhysState)
}

// formatTotal falls back on packets for a driver that counts no bytes.
func formatTotal(bytes, packets *uint64) string {
	if bytes != nil {
		return formatBytes(*bytes)
	}
	return ifPresent(packets, func(n uint64) string { return formatCount(float64(n)) + " pkts" })
}
