package inventory

import "github.com/rdmanl/rdmanl"

// mostPhysicalPorts is the most that a driver is taken to give a device outside switchdev mode.
const mostPhysicalPorts = 8

// isSwitchdev reports whether a device has a port for each function that its card
// could have, as mlx5_ib_vport_rep_load makes. The kernel has no flag for that. Such
// ports carry only raw packets, so the device has no protocol. In case a vendor's
// own driver gives it RoCE, the number of ports counts too. An SMI sub-device has
// several ports and no protocol as well, but it has a parent.
func isSwitchdev(d rdmanl.Device) bool {
	return d.Protocol == "" && d.Ports > 1 && d.ParentName == "" || d.Protocol == "roce" && d.Ports > mostPhysicalPorts
}

func isUnused(d rdmanl.Device, p rdmanl.Port) bool {
	return isSwitchdev(d) && rdmanl.PortState(p.State) == rdmanl.PortStateDown && p.NdevName == ""
}

// isStandardCountersPort reports whether a port's standard counters are to be read.
//
// In switchdev mode process_pma_cmd gives every port those of the PCI function, so
// one port is chosen, which should stay the same as VFs come and go. That is port 1
// if it is in use, and otherwise the last port in use, where mlx5 has its uplink.
// A port that could not be read counts as in use, so that a failure does not change
// the choice.
func (r *deviceReader) isStandardCountersPort(port uint32) bool {
	if !isSwitchdev(r.listed.Device) {
		return true
	}
	if !r.device.Ports[0].Unused {
		return port == 1
	}
	last := r.listed.Ports
	for last > 0 && r.device.Ports[last-1].Unused {
		last--
	}
	return port == last
}
