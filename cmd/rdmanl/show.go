package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

func (in *invocation) show(ctx context.Context) error {
	omit := inventory.PartNodes | inventory.PartQPCounters
	if in.json {
		omit = 0
	}
	host, err := in.open(ctx, omit)
	if err != nil {
		return err
	}
	defer host.Close()
	snapshot, listErr := host.Snapshot(ctx)
	if snapshot == nil {
		return listErr
	}
	switch {
	case in.json:
		err = writeJSON(in.stdout, snapshot, "  ")
	case len(snapshot.Devices) == 0:
		in.warn(noDevices)
	default:
		err = writeLines(in.stdout, showTable(snapshot.Devices)...)
	}
	in.report(listErr)
	for _, d := range snapshot.Devices {
		in.report(d.Err)
	}
	return err
}

// A portRow is a line of the table. Its port is nil if none of the device's ports
// could be read.
type portRow struct {
	device inventory.Device
	port   *inventory.Port
}

func showTable(devices []inventory.Device) []string {
	var rows []portRow
	for _, d := range devices {
		if len(d.Ports) == 0 {
			rows = append(rows, portRow{device: d})
		}
		for i := range d.Ports {
			rows = append(rows, portRow{d, &d.Ports[i]})
		}
	}
	ofPort := func(cell func(inventory.Port) string) func(portRow) string {
		return func(r portRow) string { return ifPresent(r.port, cell) }
	}
	ofPCI := func(cell func(inventory.PCI) string) func(portRow) string {
		return func(r portRow) string { return ifPresent(r.device.PCI, cell) }
	}
	return table([]column[portRow]{
		{"DEVICE", left, func(r portRow) string { return r.device.Name }},
		{"PORT", right, ofPort(func(p inventory.Port) string { return fmt.Sprint(p.Number) })},
		{"STATE", left, ofPort(formatState)},
		{"LINK", left, ofPort(func(p inventory.Port) string { return string(p.LinkLayer) })},
		{"RATE", right, ofPort(func(p inventory.Port) string {
			return ifPresent(p.Rate, func(rate uint64) string { return formatBitRate(float64(rate)) })
		})},
		{"NETDEV", left, ofPort(func(p inventory.Port) string { return p.Netdev })},
		{"LID", right | optional, ofPort(func(p inventory.Port) string {
			return ifPresent(p.Subnet, func(s inventory.Subnet) string { return fmt.Sprint(s.LID) })
		})},
		{"PCI", optional, ofPCI(func(p inventory.PCI) string { return p.Address })},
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
	}, rows)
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
