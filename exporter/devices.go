package exporter

import (
	"context"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

func readDevices(ctx context.Context, h host, out sink) ([]deviceStatus, error) {
	snapshot, err := h.Snapshot(ctx)
	if snapshot == nil {
		return nil, err
	}
	present := 0
	statuses := make([]deviceStatus, len(snapshot.Devices))
	for i, d := range snapshot.Devices {
		name := LabelValue(d.Name)
		statuses[i] = deviceStatus{name, d.Duration, d.Err}
		// A device that was removed during the read gets no series. Its last
		// values, such as a port that is down, would look like a fault.
		if reasonOf(d.Err) != reasonGone {
			present++
			out.device(name, d)
		}
	}
	out.add(deviceCount, float64(present))
	return statuses, err
}

func (s sink) device(name string, d inventory.Device) {
	s.add(deviceInfo, 1, name, d.NodeType.String(), LabelValue(d.Protocol), LabelValue(d.Firmware),
		formatNonZero(d.NodeGUID, rdmanl.GUID.String), formatNonZero(d.SysImageGUID, rdmanl.GUID.String), LabelValue(d.Parent))
	if pci := d.PCI; pci != nil {
		s.add(devicePCIInfo, 1, name, LabelValue(pci.Address), LabelValue(pci.VendorID), LabelValue(pci.DeviceID),
			LabelValue(pci.Driver), formatNonNil(pci.NUMANode, decimal), LabelValue(pci.PFAddress))
	}
	for kind, r := range d.Resources {
		s.add(resourceUsed, float64(r.Used), name, LabelValue(kind))
		s.addIfReported(resourceLimit, r.Limit, name, LabelValue(kind))
	}
	for _, p := range d.Ports {
		port := decimal(p.Number)
		s.link(name, port, p)
		s.counters(name, port, p)
		for _, set := range p.QPCounters {
			s.counterSet(name, port, set)
		}
	}
}

func (s sink) link(device, port string, p inventory.Port) {
	s.add(portInfo, 1, device, port, string(p.LinkLayer), LabelValue(p.Netdev))
	if n := p.Subnet; n != nil {
		s.add(portSubnetInfo, 1, device, port, n.Prefix.String(), decimal(n.LID), decimal(n.SMLID), decimal(n.LMC))
	}
	if p.State != 0 {
		s.add(portState, float64(p.State), device, port)
	}
	if p.PhysState != 0 {
		s.add(portPhysState, float64(p.PhysState), device, port)
	}
	if p.Rate != nil {
		s.add(portRate, float64(*p.Rate)/8, device, port)
	}
}

func (s sink) counters(device, port string, p inventory.Port) {
	s.addIfReported(portTxBytes, p.Traffic.TxBytes, device, port)
	s.addIfReported(portRxBytes, p.Traffic.RxBytes, device, port)
	s.addIfReported(portTxPackets, p.Traffic.TxPackets, device, port)
	s.addIfReported(portRxPackets, p.Traffic.RxPackets, device, port)
	for name, value := range p.Counters {
		s.add(portHardware, float64(value), device, port, LabelValue(name))
	}
	for name, value := range p.StandardCounters {
		s.add(portStandard, float64(value), device, port, LabelValue(name))
	}
}

func (s sink) counterSet(device, port string, set inventory.QPCounter) {
	id, mode := decimal(set.ID), "auto"
	// A QP that is unbound and bound again during the read can be listed twice.
	qps := slices.Compact(slices.Sorted(slices.Values(set.QPs)))
	// Only manual sets get a series for each QP. An automatic set can hold any
	// number of QPs, whereas an operator binds a few.
	if !set.Auto {
		mode = "manual"
		for _, qp := range qps {
			s.add(setMember, 1, device, port, id, decimal(qp))
		}
	}
	s.add(setInfo, 1, device, port, id, mode, formatNonNil(set.QPType, rdmanl.QPType.String), formatNonZero(set.ThreadID, decimal))
	s.add(setSize, float64(len(qps)), device, port, id)
	for name, value := range set.Counters {
		s.add(setHardware, float64(value), device, port, id, LabelValue(name))
	}
}

// addIfReported adds a series unless the kernel does not report its value.
func (s sink) addIfReported(f *family, value *uint64, labels ...string) {
	if value != nil {
		s.add(f, float64(*value), labels...)
	}
}
