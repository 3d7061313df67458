package main

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/rdmanl/rdmanl/inventory"
)

// topoTables gives the matrix, and then the GPUs. The matrix has a line for each port, because a host
// can have hundreds.
func topoTables(r topoReport) (lines []string) {
	if len(r.Ports) > 0 {
		lines = distanceTable(r)
	}
	if len(r.Ports) > 0 && len(r.GPUs) > 0 {
		lines = append(lines, "")
	}
	if len(r.GPUs) > 0 {
		lines = append(lines, gpuTable(r.GPUs)...)
	}
	return lines
}

func gpuLabel(i int) string { return fmt.Sprint("GPU", i) }

func distanceTable(r topoReport) []string {
	columns := []column[topoPort]{
		{"DEVICE", left, func(p topoPort) string { return p.Device }},
		{"PORT", right, func(p topoPort) string { return ifPresent(p.Port, func(n uint32) string { return fmt.Sprint(n) }) }},
		{"STATE", left, func(p topoPort) string { return unlessZero("%v", p.State) }},
		{"LINK", left, func(p topoPort) string { return string(p.LinkLayer) }},
		{"GID INDEX", right | optional, func(p topoPort) string { return cmp.Or(ifPresent(p.GIDIndex, strconv.Itoa), p.NoGID) }},
		{"PCI", optional, func(p topoPort) string { return p.Address }},
		{"NUMA", right | optional, func(p topoPort) string { return ifPresent(p.NUMANode, strconv.Itoa) }},
	}
	for i, g := range r.GPUs {
		distances := make(map[uint32]string)
		for _, d := range g.Devices {
			distances[d.Index] = d.Distance.String()
		}
		columns = append(columns, column[topoPort]{gpuLabel(i), left, func(p topoPort) string { return distances[p.Index] }})
	}
	return table(append(columns, netnsColumns(r.Ports, func(p topoPort) *inventory.NetNS { return p.NetNS })...), r.Ports)
}

func gpuTable(gpus []topoGPU) []string {
	type row struct {
		label string
		topoGPU
	}
	var rows []row
	for i, g := range gpus {
		rows = append(rows, row{gpuLabel(i), g})
	}
	return table([]column[row]{
		{"GPU", left, func(r row) string { return r.label }},
		{"PCI", left, func(r row) string { return r.PCI.Address }},
		{"ID", left, func(r row) string { return r.PCI.VendorID + unlessZero(":%s", r.PCI.DeviceID) }},
		{"DRIVER", optional, func(r row) string { return r.PCI.Driver }},
		{"NUMA", right | optional, func(r row) string { return ifPresent(r.PCI.NUMANode, strconv.Itoa) }},
		{"NEAREST", left, func(r row) string { return unlessZero("%v", r.distance) }},
		{"NCCL_IB_HCA", left, func(r row) string { return r.IBHCA }},
	}, rows)
}
