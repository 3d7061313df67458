package exporter

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory"
)

// readDevices takes a snapshot, and sends what that shows of the kernel itself.
func (c *Collector) readDevices(ctx context.Context, out sink) (*inventory.Snapshot, error) {
	inTime := ctx.Err() == nil
	snapshot, err := c.host.Snapshot(ctx)
	switch {
	// A timeout shows that the kernel has RDMA too, because one without it refuses at once.
	case snapshot != nil, inTime && reasonOf(err) == reasonTimeout:
		out.add(kernelSupported, 1)
	case errors.Is(err, errors.ErrUnsupported):
		out.add(kernelSupported, 0)
		// If a host's only card is missing after a reboot, nothing loads ib_core.
		out.add(deviceCount, 0)
		// Later devices use the same indices again, and those without a GUID could be taken for the old ones.
		c.faults.Store(new(inventory.FaultTally))
	}
	return snapshot, err
}

func (s sink) snapshot(snapshot *inventory.Snapshot, faults []inventory.FaultTotal) []deviceStatus {
	present := make(map[deviceID]sink)
	statuses := make([]deviceStatus, len(snapshot.Devices))
	for i, d := range snapshot.Devices {
		labels := labelsOf(d.Name, d.NetNS)
		statuses[i] = deviceStatus{labels, d.Duration, d.Err}
		// A device that was removed during the read gets no series. Its last
		// values, such as a port that is down, would look like a fault.
		if reasonOf(d.Err) != reasonGone {
			device := s.of(labels)
			present[labels.id()] = device
			device.device(d)
		}
	}
	for _, total := range faults {
		if device, ok := present[labelsOf(total.DeviceName, total.NetNS).id()]; ok {
			device.fault(total)
		}
	}
	s.add(deviceCount, float64(len(present)))
	s.namespaces(snapshot)
	return statuses
}

func (s sink) namespaces(snapshot *inventory.Snapshot) {
	s.add(netnsExclusive, boolToFloat(snapshot.Exclusive))
	// Each of several namespaces can have a device of one name.
	counts := make(map[string]float64)
	for _, name := range snapshot.Elsewhere {
		counts[name]++
	}
	for name, n := range counts {
		s.add(deviceElsewhere, n, LabelValue(name))
	}
}

func (s sink) device(d inventory.Device) {
	s.add(deviceInfo, 1, d.NodeType.String(), LabelValue(d.Protocol), LabelValue(d.Firmware),
		formatNonZero(d.NodeGUID, rdmanl.GUID.String), formatNonZero(d.SysImageGUID, rdmanl.GUID.String), LabelValue(d.Parent))
	s.add(deviceIndex, float64(d.Index))
	if cmp.Or(d.BoardID, d.AdapterType, d.NodeDescription, d.SubFunction) != "" {
		s.add(deviceCardInfo, 1, LabelValue(d.BoardID), LabelValue(d.AdapterType), LabelValue(d.NodeDescription), LabelValue(d.SubFunction))
	}
	if ns := d.NetNS; ns != nil {
		s.add(deviceNetNSInfo, 1, LabelValue(ns.Path), LabelValue(ns.ContainerID))
	}
	if d.PCI != nil {
		s.pci(d.PCI)
	}
	for counter, value := range d.Counters {
		s.add(deviceHardware, float64(value), LabelValue(counter))
	}
	for kind, r := range d.Resources {
		s.add(resourceUsed, float64(r.Used), LabelValue(kind))
		s.addIfReported(resourceLimit, r.Limit, LabelValue(kind))
	}
	for _, u := range d.Unread {
		s.add(deviceUnread, 1, formatNonNil(u.Port, decimal), u.Part.String(), string(u.Kind))
	}
	unused, seesNetdevs := 0, slices.ContainsFunc(d.Ports, func(p inventory.Port) bool { return p.Netdev != "" })
	for _, p := range d.Ports {
		if p.Unused {
			// Where no netdev is seen, as in a pod, an uplink that is down counts as unused too.
			if unused++; !seesNetdevs {
				s.add(portState, float64(p.State), decimal(p.Number))
			}
			continue
		}
		port := decimal(p.Number)
		if d.UnreadOf(inventory.PartLink, p.Number) == nil {
			s.link(port, p)
			s.ownLink(d, p)
		}
		s.counters(port, p)
		for _, set := range p.QPCounters {
			s.counterSet(port, set)
		}
	}
	s.addIfNonZero(unusedPorts, float64(unused))
}

func (s sink) pci(pci *inventory.PCI) {
	s.add(devicePCIInfo, 1, LabelValue(pci.Address), LabelValue(pci.VendorID), LabelValue(pci.DeviceID),
		LabelValue(pci.Driver), formatNonNil(pci.NUMANode, decimal), LabelValue(pci.PFAddress))
	s.addIfNonZero(pcieLanes, float64(pci.LinkWidth))
	s.addIfNonZero(pcieMaxLanes, float64(pci.MaxLinkWidth))
	s.addIfNonZero(pcieSpeed, float64(pci.LinkSpeed))
	s.addIfNonZero(pcieMaxSpeed, float64(pci.MaxLinkSpeed))
}

func (s sink) link(port string, p inventory.Port) {
	s.add(portInfo, 1, port, string(p.LinkLayer), LabelValue(p.Netdev))
	if n := p.Subnet; n != nil {
		s.add(portSubnetInfo, 1, port, n.Prefix.String(), decimal(n.LID), decimal(n.SMLID), decimal(n.LMC))
	}
	s.addIfNonZero(portState, float64(p.State), port)
	s.addIfNonZero(portPhysState, float64(p.PhysState), port)
	s.addIfNonZero(portLanes, float64(p.Width), port)
	if p.Speed != "" {
		s.add(portSpeedInfo, 1, port, LabelValue(p.Speed))
	}
	s.addIfNonZero(portUplink, boolToFloat(p.Uplink), port)
	if p.Bond != nil {
		for _, m := range p.Bond.Members {
			s.add(portBondMember, boolToFloat(m.Up), port, LabelValue(p.Bond.Name), LabelValue(m.Name))
		}
	}
	if p.Rate != nil {
		s.add(portRate, float64(*p.Rate)/8, port)
	}
}

// ownLink leaves out VFs, sub-functions, sub-devices and representors, which only repeat
// their card's link, and come and go by design.
func (s sink) ownLink(d inventory.Device, p inventory.Port) {
	pci := cmp.Or(d.PCI, &inventory.PCI{})
	if u := d.UnreadOf(inventory.PartPCI, p.Number); u != nil && u.Kind != inventory.UnreadHidden {
		return
	}
	if p.State != 0 && !pci.VF && d.SubFunction == "" && d.Parent == "" && !d.MayBeRepresentor(p) {
		s.add(linkActive, boolToFloat(p.State >= rdmanl.PortStateActive), decimal(p.Number), LabelValue(pci.Address))
	}
}

func (s sink) functions(snapshot *inventory.Snapshot) {
	for _, f := range snapshot.Functions {
		s.add(functionHasDevice, boolToFloat(f.HasDevice), LabelValue(f.PCI.Address))
	}
}

func (s sink) counters(port string, p inventory.Port) {
	s.addIfReported(portTxBytes, p.Traffic.TxBytes, port)
	s.addIfReported(portRxBytes, p.Traffic.RxBytes, port)
	s.addIfReported(portTxPackets, p.Traffic.TxPackets, port)
	s.addIfReported(portRxPackets, p.Traffic.RxPackets, port)
	for name, value := range p.Counters {
		s.add(portHardware, float64(value), port, LabelValue(name))
	}
	for name, value := range p.StandardCounters {
		s.add(portStandard, float64(value), port, LabelValue(name))
	}
	for name, value := range p.NetdevCounters {
		if inventory.IsRoCEHealthCounter(name) {
			s.add(portNetdev, float64(value), port, LabelValue(p.Netdev), LabelValue(name))
		}
	}
	for _, c := range p.StoppedCounters() {
		s.add(portStopped, 1, port, string(c.Class), sourceLabel(c), LabelValue(c.Name))
	}
}

func (s sink) counterSet(port string, set inventory.QPCounter) {
	id, mode := decimal(set.ID), "auto"
	// A QP that is unbound and bound again during the read can be listed twice.
	qps := slices.Compact(slices.Sorted(slices.Values(set.QPs)))
	// Only manual sets get a series for each QP. An automatic set can hold any
	// number of QPs, whereas an operator binds a few.
	if !set.Auto {
		mode = "manual"
		for _, qp := range qps {
			s.add(setMember, 1, port, id, decimal(qp))
		}
	}
	s.add(setInfo, 1, port, id, mode, formatNonNil(set.QPType, rdmanl.QPType.String), formatNonZero(set.ThreadID, decimal))
	s.add(setSize, float64(len(qps)), port, id)
	for name, value := range set.Counters {
		s.add(setHardware, float64(value), port, id, LabelValue(name))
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
