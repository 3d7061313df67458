package inventory

import (
	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/sysfs"
)

// readLink adds a port's link layer, rate, width, speed and IPoIB interface.
func (r *deviceReader) readLink(dir *sysfs.Device, port *Port) {
	linkLayer, err := dir.LinkLayer(port.Number)
	r.ok(err)
	switch linkLayer {
	case sysfs.InfiniBand:
		port.LinkLayer = LinkLayerInfiniBand
	case sysfs.Ethernet:
		port.LinkLayer = LinkLayerEthernet
	}
	if port.State > rdmanl.PortStateDown {
		if rate, err := dir.Rate(port.Number); r.ok(err) && rate.BitsPerSecond != 0 {
			port.Rate, port.Width, port.Speed = &rate.BitsPerSecond, rate.Width, rate.Speed
		}
	}
	if port.Netdev == "" && canHaveIPoIB(r.device, *port) {
		interfaces, err := r.listed.Sysfs.IPoIB(r.step, r.listed.Device, dir, port.Number)
		if r.ok(err) && len(interfaces) > 0 {
			port.Netdev, port.NetdevIndex = interfaces[0].Name, interfaces[0].Index
		}
	}
}

// canHaveIPoIB is false for a sub-device. It shares its parent's PCI function, but
// the interfaces there are the parent's.
func canHaveIPoIB(d Device, p Port) bool { return p.LinkLayer == LinkLayerInfiniBand && d.Parent == "" }
