package exporter

import (
	"cmp"
	"context"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

func readDevices(ctx context.Context, h host, out sink, faults *faultTotals) ([]deviceStatus, error) {
	snapshot, err := h.Snapshot(ctx)
	if snapshot == nil {
		return nil, err
	}
	present := make(map[string]bool)
	statuses := make([]deviceStatus, len(snapshot.Devices))
	for i, d := range snapshot.Devices {
		name := LabelValue(d.Name)
		statuses[i] = deviceStatus{name, d.Duration, d.Err}
		// A device that was removed during the read gets no series. Its last
		// values, such as a port that is down, would look like a fault.
		if reasonOf(d.Err) != reasonGone {
			present[d.Name] = true
			out.device(name, d)
		}
	}
	for _, total := range faults.add(snapshot) {
		if present[total.DeviceName] {
			out.fault(total)
		}
	}
	out.add(deviceCount, float64(len(present)))
	return statuses, err
}

func (s sink) device(name string, d inventory.Device) {
	s.add(deviceInfo, 1, name, d.NodeType.String(), LabelValue(d.Protocol), LabelValue(d.Firmware),
		formatNonZero(d.NodeGUID, rdmanl.GUID.String), formatNonZero(d.SysImageGUID, rdmanl.GUID.String), LabelValue(d.Parent))
	if cmp.Or(d.BoardID, d.AdapterType, d.NodeDescription, d.SubFunction) != "" {
		s.add(deviceCardInfo, 1, name, LabelValue(d.BoardID), LabelValue(d.AdapterType), LabelValue(d.NodeDescription), LabelValue(d.SubFunction))
	}
	if d.PCI != nil {
		s.pci(name, d.PCI)
	}
	for counter, value := range d.Counters {
		s.add(deviceHardware, float64(value), name, LabelValue(counter))
	}
	for kind, r := range d.Resources {
		s.add(resourceUsed, float64(r.Used), name, LabelValue(kind))
		s.addIfReported(resourceLimit, r.Limit, name, LabelValue(kind))
	}
	unused := 0
	for _, p := range d.Ports {
		if p.Unused {
			unused++
		}
		port := decimal(p.Number)
		s.link(name, port, p)
		s.counters(name, port, p)
		for _, set := range p.QPCounters {
			s.counterSet(name, port, set)
		}
	}
	s.addIfNonZero(unusedPorts, float64(unused), name)
}

func (s sink) pci(device string, pci *inventory.PCI) {
	s.add(devicePCIInfo, 1, device, LabelValue(pci.Address), LabelValue(pci.VendorID), LabelValue(pci.DeviceID),
		LabelValue(pci.Driver), formatNonNil(pci.NUMANode, decimal), LabelValue(pci.PFAddress))
	s.addIfNonZero(pcieLanes, float64(pci.LinkWidth), device)
	s.addIfNonZero(pcieMaxLanes, float64(pci.MaxLinkWidth), device)
	s.addIfNonZero(pcieSpeed, float64(pci.LinkSpeed), device)
	s.addIfNonZero(pcieMaxSpeed, float64(pci.MaxLinkSpeed), device)
}

func (s sink) link(device, port string, p inventory.Port) {
	s.add(portInfo, 1, device, port, string(p.LinkLayer), LabelValue(p.Netdev))
	if n := p.Subnet; n != nil {
		s.add(portSubnetInfo, 1, device, port, n.Prefix.String(), decimal(n.LID), decimal(n.SMLID), decimal(n.LMC))
	}
	s.addIfNonZero(portState, float64(p.State), device, port)
	s.addIfNonZero(portPhysState, float64(p.PhysState), device, port)
	s.addIfNonZero(portLanes, float64(p.Width), device, port)
	if p.Speed != "" {
		s.add(portSpeedInfo, 1, device, port, LabelValue(p.Speed))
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
	for name, value := range p.NetdevCounters {
		if inventory.IsRoCEHealthCounter(name) {
			s.add(portNetdev, float64(value), device, port, LabelValue(p.Netdev), LabelValue(name))
		}
	}
	for _, c := range p.DescribeCounters() {
		// Nothing is lost when a copy stops, because its original goes on.
		if c.Stopped && c.CopyOf == "" {
			s.add(portStopped, 1, device, port, string(c.Class), sourceLabel(c), LabelValue(c.Name))
		}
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

// addIfNonZero is like addIfReported, for a field that is zero when it is not known.
func (s sink) addIfNonZero(f *family, value float64, labels ...string) {
	if value != 0 {
		s.add(f, value, labels...)
	}
}
