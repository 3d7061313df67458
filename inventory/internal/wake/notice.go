package wake

import (
	"github.com/rdmanl/rdmanl"
	"github.com/rdmanl/rdmanl/internal/netdev"
)

// A notice is an event of RDMA netlink, a uevent, an rtnetlink message about a link, or a report
// that some were lost. It says only that something may have changed. Exactly one of those four is set.
type notice struct {
	event  *rdmanl.Event
	uevent *uevent
	link   *netdev.Notice
	lost   bool
	// ofAnyNamespace is true if link need not be about the caller's own namespace.
	ofAnyNamespace bool
}

// A Port is what the last poll found of a port. Without a netdev, its name and index are zero.
type Port struct {
	Device, Netdev string
	NetdevIndex    uint32
	InfiniBand     bool
}

// These take the place of a device's name. No device can have either.
const (
	everyDevice = "\x00"
	// noDevice asks for a poll that only lists the devices.
	noDevice = ""
)

// devicesOf returns the names of the devices to read after a notice. It is empty if the
// notice is about nothing that the Watch reports.
func (c *Config) devicesOf(n notice, ports []Port) (names []string) {
	switch {
	case n.link != nil:
		for _, p := range ports {
			if n.mayAffect(p) {
				names = append(names, p.Device)
			}
		}
		return names
	case n.uevent != nil && n.uevent.device == "":
		// This uevent is about a uverbs node. It is the only notice of a device that comes or
		// goes in another namespace.
		if c.AllNamespaces {
			return []string{noDevice}
		}
		return nil
	case n.uevent != nil:
		return c.unlessExcluded(n.uevent.device, n.uevent.renamed)
	case n.event != nil && n.event.DevName != "":
		return c.unlessExcluded(n.event.DevName, n.event.Type == rdmanl.EventRename)
	}
	return []string{everyDevice}
}

func (c *Config) unlessExcluded(name string, renamed bool) []string {
	// A rename matters even if the filter refuses the new name, since it may have passed the old one.
	if !renamed && c.Excludes(name) {
		return nil
	}
	return []string{name}
}

// mayAffect reports whether a notice about an interface can mean a change of the port.
func (n notice) mayAffect(p Port) bool {
	link := n.link
	switch {
	case p.NetdevIndex == 0:
		// The port has no netdev. A new interface may be its netdev, just made or back from a pod.
		return link.Arrived && link.Hardware && !p.InfiniBand
	case link.Bond:
		// A card on a bond names a member as its netdev, but mlx5_query_port_roce gives
		// the state of the bond.
		return true
	case n.ofAnyNamespace:
		// An index is unique only within one namespace. The veth of every pod has a low index,
		// so the index alone would often match by chance.
		return link.Index == p.NetdevIndex && (link.Hardware || link.Name == p.Netdev)
	}
	return link.Index == p.NetdevIndex
}
