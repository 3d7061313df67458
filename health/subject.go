package health

import (
	"strings"

	"github.com/rdmanl/rdmanl/inventory"
)

// A subject is what a rule judges: a port, or a device if port is nil, or the host if device is nil too.
type subject struct {
	*host
	device *device
	port   *port
}

func (s subject) place() (p Place) {
	if s.device != nil {
		p = Place{Device: s.device.Name, NetNS: s.device.NetNS, PCIAddress: s.device.address()}
	}
	if s.port != nil {
		number := s.port.Number
		p.Port = &number
	}
	return p
}

func isHost(s subject) bool       { return s.device == nil }
func isDevice(s subject) bool     { return s.device != nil && s.port == nil }
func isMainDevice(s subject) bool { return isDevice(s) && s.device.main }

// A sub-device repeats its parent's counters, and has no uverbs node.
func isDeviceOrPort(s subject) bool { return s.device != nil && s.device.Parent == "" }
func isActiveDevice(s subject) bool {
	return isDevice(s) && s.device.Parent == "" && s.device.isActive()
}

func isActiveCard(s subject) bool {
	return isMainDevice(s) && s.device.isActive() && (s.device.PCI != nil || s.unread(inventory.PartPCI) != nil)
}

func isMainPort(s subject) bool {
	return s.port != nil && s.device.main && !s.device.isRepresentor(s.port)
}
func isActiveMainPort(s subject) bool { return isMainPort(s) && s.port.isActive() }

func isActiveMainEthernetPort(s subject) bool {
	return isActiveMainPort(s) && s.port.LinkLayer == inventory.LinkLayerEthernet
}

// isPortInUse is also true on a VF or sub-function that a program has open.
func isPortInUse(s subject) bool {
	return isMainPort(s) || s.port != nil && !s.device.main && s.device.Parent == "" && s.device.Resources["ctx"].Used > 0
}

func isActiveRoCEPort(s subject) bool {
	return isPortInUse(s) && s.port.isActive() && s.device.IsRoCE(s.port.Port) && !s.device.IsSwitchdev()
}

// mayBeBonded goes by the name that drivers give a bonded device if its netdev is in another namespace.
func mayBeBonded(s subject) bool {
	return isActiveMainEthernetPort(s) && (s.port.Netdev != "" || s.device.isNamedBond())
}

func (d *device) isNamedBond() bool { return strings.Contains(d.Name, "bond") }
