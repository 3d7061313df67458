package inventory

import (
	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/inventory/internal/sysfs"
)

// readLink adds a port's link layer, rate and IPoIB interface.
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
		if rate, err := dir.Rate(port.Number); r.ok(err) && rate != 0 {
			port.Rate = &rate
		}
	}
	if port.LinkLayer == LinkLayerInfiniBand && port.Netdev == "" {
		port.Netdev, port.NetdevIndex, err = dir.IPoIB(port.Number)
		r.ok(err)
	}
}

// readNetdevCounters adds the ethtool counters of the ports' netdevs, if they are asked for.
func (r *deviceReader) readNetdevCounters(job, func(Device)) {}
